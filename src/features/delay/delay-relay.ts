import type { Prerequisite } from '../../core/connection/topology-manager.js';
import type { Attempt, Handler, Produced } from '../../core/consumer/attempt.js';
import { Consumer, type ConsumerServices } from '../../core/consumer/consumer.js';
import { NOTHING_PRODUCED } from '../../core/consumer/pipeline.js';
import { send } from '../../core/publisher/sink/sink.js';
import { PermanentError, PublishRefusedError } from '../../core/errors.js';
import { restoredProperties } from '../../core/message/copy.js';
import { Header, isPublisherHeader, pickHeaders } from '../../core/message/headers.js';
import { ignore, sleep } from '../../core/util/async.js';
import { DUE_QUEUE, DUE_RETRIES, planDelayChain, planDueQueue } from './delay-chain.js';

const CONCURRENCY = 256;
// AMQP cannot announce a new queue, and the broker logs every question about a missing one, so looks grow rarer.
const FIRST_LOOK_AGAIN = 5000;
const RAREST_LOOK = 600_000;

/**
 * Publishes delayed messages when they are due. The broker could do so itself, but a few that nothing accepts would
 * halt its dead-lettering for all. Every process that finds the due queue takes part, whoever delayed the message.
 */
export class DelayRelay {
  /** The relay's consumer, once delays are in use on this broker. */
  consumer: Consumer | undefined;
  private readonly chains = new Map<number, Prerequisite>();
  private readonly stopping = new AbortController();

  constructor(private readonly services: ConsumerServices) {}

  /** What a message that enters the chain at `level` needs. */
  prerequisite(level: number): Prerequisite {
    let chain = this.chains.get(level);
    if (!chain) {
      chain = this.services.topology.prerequisite(planDelayChain(level), () => this.start());
      this.chains.set(level, chain);
    }
    return chain;
  }

  /** Joins in if any process has used delays on this broker, now or later. */
  async watch(): Promise<void> {
    const { connector } = this.services;
    const { signal } = this.stopping;
    for (let pause = FIRST_LOOK_AGAIN; !this.consumer && !signal.aborted;) {
      const { session } = connector;
      await session?.withChannel((channel) => channel.checkQueue(DUE_QUEUE)).then(() => this.start(), ignore);
      if (!this.consumer) await sleep(session ? pause : 250, signal);
      if (session) pause = Math.min(pause * 2, RAREST_LOOK);
    }
  }

  /** Takes part no more, after waiting up to `timeout` milliseconds for what it is forwarding. */
  async stop(timeout: number): Promise<void> {
    this.stopping.abort();
    await this.consumer?.drain(timeout);
  }

  private start(): void {
    if (this.consumer || this.stopping.signal.aborted) return;
    const { connector, topology } = this.services;
    const handler: Handler = {
      name: 'the delay relay',
      retry: { delays: DUE_RETRIES },
      decode: ignore,
      run: (attempt) => this.forward(attempt),
    };
    const { planner, queue } = planDueQueue();
    const queues = topology.prerequisite(planner.plan());
    // The due queue is not in the app's plan, so a repair declares the due queue and nothing else.
    const repair = async (): Promise<void> => {
      if (connector.session) await queues.meet(connector.session).catch(ignore);
    };
    this.consumer = new Consumer(
      { ...this.services, topology: { repair, prerequisite: topology.prerequisite.bind(topology) } },
      { queue, concurrency: CONCURRENCY, prefetch: 'auto', retryDelays: DUE_RETRIES, enabled: true },
      () => handler,
    );
    // An account that may not read the queue leaves the relaying to others.
    this.consumer.start(true).catch(() => this.consumer!.drain(0));
  }

  private async forward({ owner: { message, channelClosed } }: Attempt): Promise<Produced> {
    const { headers = {}, ...properties } = restoredProperties(message.properties);
    const { [Header.delayExchange]: exchange, [Header.delayRoutingKey]: routingKey } = headers;
    if (typeof exchange !== 'string' || typeof routingKey !== 'string') {
      throw new PermanentError(
        'The message does not say where it goes. Only Publisher may put messages into the delay queues.',
      );
    }
    const mandatory = headers[Header.delayMandatory] !== false;
    const priority = headers[Header.delayPriority];
    const due = {
      exchange,
      routingKey,
      mandatory,
      body: message.body,
      properties: {
        ...properties,
        priority: typeof priority === 'number' ? priority : undefined,
        headers: pickHeaders(headers, isPublisherHeader),
      },
    };
    try {
      await send(this.services.sink, due, { channelClosed });
      return NOTHING_PRODUCED;
    } catch (error) {
      // A full queue may have room later, and another process may have the permission that this one lacks.
      if (error instanceof PublishRefusedError && (error.reason === 'nack' || error.reason === 'forbidden'))
        throw error;
      throw new PermanentError((error as Error).message, { cause: error });
    }
  }
}
