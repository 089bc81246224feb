import { Injectable, type Type } from '@nestjs/common';
import type { ConsumeMessage } from 'amqplib';
import { Consumer, type ConsumerOptions, Ctx, type Delivery, Payload, type Queue, Tx } from 'nestjs-warren';
import pg from 'pg';
import { cleanUp, peer, type TestApp, unique, until } from '../support/index.js';
import { freshDatabase, sql } from '../support/postgres.js';
import { BOOKINGS, type Client } from './libraries.js';

/** A provider whose one method consumes `queue` in a transaction and calls `handle`. */
export function transactional<Body, Context = Delivery>(
  queue: Queue | string,
  options: ConsumerOptions,
  handle: (payload: Body, tx: object, delivery: Context) => unknown,
  ...decorators: MethodDecorator[]
): Type {
  @Injectable()
  class Service {
    @Consumer(queue, { transactional: true, ...options })
    handle(@Payload() payload: Body, @Tx() tx: object, @Ctx() delivery: Context) {
      return handle(payload, tx, delivery);
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Service.prototype, 'handle')!;
  for (const decorate of decorators) decorate(Service.prototype, 'handle', descriptor);
  return Service;
}

/** A fresh database with the `bookings` table. */
export async function bookingsDatabase(): Promise<string> {
  const url = await freshDatabase();
  await sql(url, BOOKINGS);
  return url;
}

/** The committed bookings whose id starts with `prefix`, without it, sorted. */
export async function booked(client: Client, prefix = ''): Promise<string[]> {
  const rows = await client.transaction((tx) => client.query<{ id: string }>(tx, 'SELECT id FROM bookings'));
  return rows.flatMap(({ id }) => (id.startsWith(prefix) ? [id.slice(prefix.length)] : [])).sort();
}

/** A queue that nobody consumes. */
export async function sink(label = 'sink'): Promise<string> {
  const queue = unique(label);
  await peer.declareQueue(queue);
  return queue;
}

/** The outbox as the health check reports it. */
export function outboxOf({ health }: Pick<TestApp, 'health'>) {
  return health.check().connections[0]?.outbox;
}

/** Removes and returns the decoded bodies that are in the queue, up to the message `'end'`. */
function takeUntilEnd<Body>(queue: string): Promise<Body[]> {
  return peer.withChannel(async (channel) => {
    const bodies: unknown[] = [];
    const decode = ({ content, properties }: ConsumeMessage): unknown =>
      properties.contentType === 'text/plain' ? content.toString() : JSON.parse(content.toString());
    await channel.consume(queue, (message) => message && bodies.push(decode(message)), { noAck: true });
    await until(
      () => bodies.includes('end'),
      () => `the last message, after ${JSON.stringify(bodies)}`,
    );
    return bodies.filter((body) => body !== 'end') as Body[];
  });
}

/** Removes and returns the decoded bodies that are in the queue. */
export async function drain<Body = unknown>(queue: string): Promise<Body[]> {
  await peer.send(queue, 'end', { contentType: 'text/plain' });
  return takeUntilEnd(queue);
}

/** Sends a last message through the outbox, and resolves to all that reached the queue before it. */
export async function relayed<Body = unknown>({ publisher }: TestApp, client: Client, queue: string): Promise<Body[]> {
  await client.transaction((transaction) => publisher.send(queue, 'end', { transaction }));
  return takeUntilEnd(queue);
}

/** Waits until the app's first consumer has acked so many messages, duplicates included. */
export async function handled(app: TestApp, count: number): Promise<void> {
  await until(
    () => app.consumers.list()[0]!.handled >= count,
    () => `${count} handled, with ${JSON.stringify(app.consumers.list())} and this log:\n${app.logs.join('\n')}`,
  );
}

/** Waits until so many sessions of the database wait for a lock. */
export async function blocked(url: string, count = 1): Promise<void> {
  const waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
  await until(async () => (await sql(url, waiting)).length >= count, `${count} sessions to wait for a lock`);
}

/** Makes the `COMMIT` of every booking wait on the server, until the returned function is called. */
export async function holdCommits(url: string): Promise<() => Promise<void>> {
  const holder = new pg.Client(url).on('error', () => {});
  cleanUp(() => holder.end());
  await holder.connect();
  await holder.query(`
    CREATE OR REPLACE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    DROP TRIGGER IF EXISTS hold ON bookings;
    CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON bookings INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold();
    SELECT pg_advisory_lock(1)`);
  return () => holder.end();
}
