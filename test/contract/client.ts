import { expect } from '@jest/globals';
import { BrokerError } from '../../src/core/transport/broker-error.js';
import type { Channel, Connection, Endpoint, Transport } from '../../src/core/transport/transport.js';
import type {
  ExchangeDeclaration,
  ExchangeType,
  Incoming,
  MessageProperties,
  QueueDeclaration,
  Returned,
  Table,
} from '../../src/core/transport/wire.js';
import { unique, until } from '../support/index.js';

const WAIT = 10_000;

type QueueType = 'classic' | 'quorum';
export const QUEUE_TYPES: QueueType[] = ['classic', 'quorum'];

export const bodies = (messages: readonly Returned[]): string[] => messages.map(({ body }) => body.toString());

export function queueDeclaration(name: string, args: Table = {}, rest: Partial<QueueDeclaration> = {}) {
  return { name, durable: true, exclusive: false, autoDelete: false, arguments: args, ...rest };
}

export function exchangeDeclaration(name: string, type: ExchangeType, rest: Partial<ExchangeDeclaration> = {}) {
  return { name, type, durable: false, autoDelete: false, internal: false, arguments: {}, ...rest };
}

export function binding(source: string, destination: string, routingKey = '', args: Table = {}) {
  return { source, destination, destinationType: 'queue' as const, routingKey, arguments: args };
}

/** A confirm channel that records all that it hears. */
class Probe {
  channel!: Channel;
  closedBy: Error | undefined;
  readonly delivered: Incoming[] = [];
  readonly returned: Returned[] = [];
  /** The kinds of event, in the order in which they came. */
  readonly events: string[] = [];
  private readonly unconfirmed = new Map<number, (taken: boolean | Error) => void>();
  private sequence = 0;

  async open(connection: Connection, confirm: boolean): Promise<this> {
    this.channel = await connection.openChannel(
      {
        delivered: (message) => {
          this.events.push('delivered');
          this.delivered.push(message);
        },
        returned: (message) => {
          this.events.push('returned');
          this.returned.push(message);
        },
        cancelled: () => this.events.push('cancelled'),
        confirmed: (sequence, multiple, taken) => {
          this.events.push('confirmed');
          for (const [open, settle] of this.unconfirmed) {
            if (open === sequence || (multiple && open < sequence)) settle(taken);
          }
        },
        closed: (error) => {
          this.events.push('closed');
          this.closedBy = error;
          for (const settle of this.unconfirmed.values()) settle(error);
        },
      },
      confirm,
    );
    return this;
  }

  /** Resolves with whether the broker took the message. Rejects if it closed the channel instead. */
  publish(
    exchange: string,
    routingKey: string,
    body: string | Buffer,
    properties: MessageProperties = {},
    mandatory = true,
  ) {
    this.channel.publish({
      exchange,
      routingKey,
      mandatory,
      properties,
      body: typeof body === 'string' ? Buffer.from(body) : body,
    });
    const sequence = ++this.sequence;
    return new Promise<boolean>((resolve, reject) => {
      this.unconfirmed.set(sequence, (taken) => {
        this.unconfirmed.delete(sequence);
        if (typeof taken === 'boolean') resolve(taken);
        else reject(taken);
      });
    });
  }

  /** Publishes straight to a queue, each message after the confirm of the one before. */
  async send(queue: string, ...texts: string[]): Promise<boolean[]> {
    const taken = [];
    for (const text of texts) taken.push(await this.publish('', queue, text));
    return taken;
  }

  /** Waits until there have been `count` deliveries in all, and returns the last of them. */
  delivery(count: number): Promise<Incoming> {
    return until(
      () => this.delivered[count - 1],
      () => `delivery ${count}, after [${bodies(this.delivered)}]`,
      WAIT,
    );
  }

  /** Waits for a message in the queue, and takes it without acking. */
  take(queue: string): Promise<Incoming> {
    return until(() => this.channel.get(queue), `a message in ${queue}`, WAIT);
  }

  /** Takes and acks all that the queue holds now. */
  async drain(queue: string): Promise<Incoming[]> {
    const messages = [];
    for (let message; (message = await this.channel.get(queue));) {
      this.channel.ack(message.tag, false);
      messages.push(message);
    }
    return messages;
  }

  /** Waits until exactly this many messages are waiting in the queue. */
  async depth(queue: string, messages: number): Promise<void> {
    await until(
      async () => (await this.channel.checkQueue(queue)).messages === messages,
      `${messages} messages in ${queue}`,
      WAIT,
    );
  }

  /** Waits for the broker to close the channel, and returns its reason. */
  async objection(): Promise<BrokerError> {
    await until(() => this.closedBy !== undefined);
    expect(this.closedBy).toBeInstanceOf(BrokerError);
    return this.closedBy as BrokerError;
  }
}

/** One test's connections and topology. */
export class Client {
  /** Why connections were lost. */
  readonly lost: Error[] = [];
  connection!: Connection;
  /** A channel for setting up, publishing and looking. */
  main!: Probe;
  private readonly connections: Connection[] = [];

  constructor(
    readonly transport: Transport,
    readonly endpoint: Endpoint,
  ) {}

  async start(): Promise<this> {
    this.connection = await this.connect();
    this.main = await this.open();
    return this;
  }

  async stop(): Promise<void> {
    await Promise.all(this.connections.splice(0).map((connection) => connection.close()));
  }

  async connect(signal = new AbortController().signal): Promise<Connection> {
    const listener = { lost: (error: Error) => this.lost.push(error), blocked: () => undefined };
    const connection = await this.transport.connect(this.endpoint, 'contract', listener, signal);
    this.connections.push(connection);
    return connection;
  }

  open(connection = this.connection, confirm = true): Promise<Probe> {
    return new Probe().open(connection, confirm);
  }

  async queue(args: Table = {}, rest: Partial<QueueDeclaration> = {}): Promise<string> {
    const declaration = queueDeclaration(unique('q'), args, rest);
    await this.main.channel.declareQueue(declaration);
    return declaration.name;
  }

  /** A queue of the given type, and the queue that gets its dead letters. */
  async withDeadLetters(type: QueueType, args: Table = {}): Promise<[queue: string, dead: string]> {
    const dead = await this.queue();
    return [await this.queue({ 'x-queue-type': type, ...deadLetterTo(dead), ...args }), dead];
  }

  async exchange(type: ExchangeType, rest: Partial<ExchangeDeclaration> = {}): Promise<string> {
    const name = unique('x');
    await this.main.channel.declareExchange(exchangeDeclaration(name, type, rest));
    return name;
  }

  /** A new queue with one binding. */
  async bound(exchange: string, routingKey = '', args: Table = {}): Promise<string> {
    const queue = await this.queue();
    await this.main.channel.bind(binding(exchange, queue, routingKey, args));
    return queue;
  }

  /** A consumer on a channel of its own. */
  async consumer(queue: string, prefetch = 0, connection = this.connection): Promise<Probe> {
    const probe = await this.open(connection);
    await probe.channel.prefetch(prefetch);
    await probe.channel.consume(queue, 'consumer');
    return probe;
  }

  /** The bodies of all that the queue holds now, which it then no longer does. */
  async contents(queue: string): Promise<string[]> {
    return bodies(await this.main.drain(queue));
  }

  /** Makes a call that must be rejected and close its channel, and returns `<reply code> <reply text>`. */
  async refusal(call: (channel: Channel, probe: Probe) => Promise<unknown>, connection = this.connection) {
    const probe = await this.open(connection);
    const error = await call(probe.channel, probe).then(
      () => 'no objection',
      (reason: unknown) => reason,
    );
    expect(error).toBeInstanceOf(BrokerError);
    const { replyCode, message } = error as BrokerError;
    expect(await probe.objection()).toMatchObject({ replyCode, message });
    return `${replyCode} ${message.replace(`vhost '${this.endpoint.vhost}'`, "vhost '/'")}`;
  }
}

export function deadLetterTo(queue: string): Table {
  return { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': queue };
}
