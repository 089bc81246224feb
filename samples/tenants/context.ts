import { randomUUID } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { ClsService, type ClsStore } from 'nestjs-cls';
import type { Delivery, OutgoingMessage, WarrenMiddleware } from 'nestjs-warren';

/** What a request or a message is being handled for. */
export interface Context extends ClsStore {
  tenant?: string;
  correlationId?: string;
}

/** The context of an HTTP request. */
export function contextOfRequest(headers: Record<string, string | undefined>): Context {
  return { tenant: headers['x-tenant'], correlationId: headers['x-correlation-id'] ?? randomUUID() };
}

@Injectable()
export class TenantMiddleware implements WarrenMiddleware {
  constructor(private readonly cls: ClsService<Context>) {}

  consume({ headers, correlationId }: Delivery, next: () => Promise<void>): Promise<void> {
    return this.cls.runWith({ tenant: headers['tenant'] as string, correlationId }, next);
  }

  publish(message: OutgoingMessage): void {
    message.headers['tenant'] ??= this.cls.get('tenant');
    message.correlationId ??= this.cls.get('correlationId');
  }
}
