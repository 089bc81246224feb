// What all processes of the money run agree on.
import { topic } from 'nestjs-warren';

/** A transfer goes through `DEBIT`, whose result goes through `CREDIT`. */
export const BANK = topic('bank');
export const REQUESTED = 'transfer.requested';
export const DEBITED = 'transfer.debited';
export const DEBIT = 'debit';
export const CREDIT = 'credit';

export const ACCOUNTS = 10_000;
export const OPENING_BALANCE = 1_000_000;

/** No constraint on `debits` or `credits` prevents a second booking. Only the inbox does. */
export const TABLES = `
  CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL);
  INSERT INTO accounts SELECT generate_series(0, ${ACCOUNTS - 1}), ${OPENING_BALANCE};
  ANALYZE accounts;
  CREATE TABLE transfers (id int PRIMARY KEY);
  CREATE TABLE debits (transfer int NOT NULL);
  CREATE TABLE credits (transfer int NOT NULL)`;

/** The payload at both stages. */
export interface Transfer {
  /** Negative for one whose transaction is rolled back, which no service must ever see. */
  readonly id: number;
  readonly from: number;
  readonly to: number;
  readonly amount: number;
}

/** What every process of a run is told as it starts. */
export interface MoneyBriefing {
  readonly urls: string[];
  readonly databaseUrl: string;
  /** The folder of the tallies. */
  readonly tallies: string;
  readonly noInbox: boolean;
}

/** A transfer follows from its id, so the audit knows every balance without asking a service. */
export function transferOf(id: number): Transfer {
  const n = Math.abs(id);
  return { id, from: (n * 7919) % ACCOUNTS, to: (n * n + 31 * n + 7) % 9973, amount: 1 + (n % 997) };
}
