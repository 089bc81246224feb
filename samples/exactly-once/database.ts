/** Injects a `Database<Transaction>`. */
export const DATABASE = Symbol('DATABASE');

/** What a transaction of pg and one of PGlite have in common. */
export interface Transaction {
  query<Row>(text: string, values?: unknown[]): Promise<{ rows: Row[] }>;
}

/** No constraint stops a double booking, so one would show. */
export const TABLES = [
  'CREATE TABLE orders (id text PRIMARY KEY, cents integer NOT NULL CHECK (cents > 0))',
  'CREATE TABLE bookings (order_id text NOT NULL, cents integer NOT NULL)',
];
