import { Injectable } from '@nestjs/common';
import { Consumer, type DeadLetter, OnDeadLetter, PermanentError, RetryAfterError } from 'nestjs-warren';

export interface Refund {
  readonly id: string;
}

/** Stands in for an outside API. */
export abstract class Bank {
  abstract refund(refund: Refund): Promise<Response>;
}

@Injectable()
export class Refunds {
  readonly failed = new Map<string, string>();

  constructor(private readonly bank: Bank) {}

  @Consumer('refunds')
  async refund(refund: Refund): Promise<void> {
    const response = await this.bank.refund(refund);
    const after = response.headers.get('retry-after') ?? '30'; // Seconds, or a date.
    if (response.status === 429) throw new RetryAfterError(/^\d+$/.test(after) ? `${after}s` : new Date(after));
    if (!response.ok) throw new PermanentError(`The bank answered ${response.status}.`);
  }

  @OnDeadLetter('refunds')
  markAsFailed(refund: Refund, letter: DeadLetter): void {
    this.failed.set(refund.id, letter.error.message);
  }
}
