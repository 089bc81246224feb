import { performance } from 'node:perf_hooks';
import { clearInterval, setInterval } from 'node:timers';
import type { Connector } from '../../connection/connector.js';
import type { Session } from '../../connection/session.js';
import type { Context } from '../../context.js';
import { TopologyError, UnroutableError } from '../../errors.js';
import { isChannelError } from '../../transport/broker-error.js';
import type { Channel } from '../../transport/transport.js';
import type { Incoming, Outgoing } from '../../transport/wire.js';
import { backoff, Condition, sleep, within } from '../../util/async.js';
import { Fifo } from '../../util/fifo.js';
import { BufferBudget } from './buffer-budget.js';
import { ConfirmChannel, type Proof } from './confirm-channel.js';
import { Election } from './election.js';
import { failures, isNack } from '../failures.js';
import { PendingPublish } from './pending-publish.js';
import type { Posted, SendOptions, Settle, Sink } from './sink.js';

/** Lets the owner of a publisher consume on the channel that it publishes on, as direct reply-to requires. */
interface ChannelHooks {
  opened(channel: Channel): Promise<void>;
  delivered(message: Incoming): void;
  /** Called before anything is sent again. */
  closed(error: Error): void;
}

const NO_OPTIONS: SendOptions = {};
const SWEEP_INTERVAL = 100;

/**
 * Sends messages in order and settles each exactly once. It buffers through an outage, within a limit in bytes, and
 * sends again whatever a lost channel left unconfirmed.
 *
 * A bad publish closes its channel without saying which one it was. So the first message for each exchange and user id
 * is sent alone, and after an unexpected channel error so are the unconfirmed ones, until the bad one is found.
 */
export class ConfirmingPublisher implements Sink {
  private readonly waiting = new Fifo<PendingPublish>();
  /** The exchanges and user ids with which the broker has taken a message. */
  private readonly accepted = new Set<string>();
  private readonly empty = new Condition(() => this.outstanding === 0);
  private readonly budget: BufferBudget;
  private readonly unsubscribe: () => void;
  private channel: ConfirmChannel | undefined;
  private outstanding = 0;
  private toSendAlone = 0;
  private failuresInARow = 0;
  private busy = false;
  private readonly election = new Election();
  private staleChannel: ConfirmChannel | undefined;
  private closed = false;
  private sweeper: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: Context,
    private readonly connector: Connector,
    private readonly timeout: number,
    private readonly proof: Proof,
    private readonly hooks?: ChannelHooks,
  ) {
    this.budget = new BufferBudget(context.settings.limits.buffer, () => this.openSession !== undefined);
    this.unsubscribe = connector.onChange(() => this.sendWaiting());
  }

  checkRoom(): void {
    if (this.budget.isFull && !this.closed) throw this.refusal();
  }

  post(message: Outgoing, settle: Settle, options: SendOptions = NO_OPTIONS): PendingPublish {
    const publish = new PendingPublish(
      message,
      settle,
      options,
      options.channelClosed ? Infinity : performance.now() + this.timeout,
    );
    if (this.closed || (!options.channelClosed && !this.budget.reserve(publish.bytes))) {
      publish.settle = undefined;
      settle(this.refusal());
      return publish;
    }
    this.outstanding++;
    this.sweeper ??= setInterval(() => this.sweep(), Math.min(SWEEP_INTERVAL, this.timeout));
    this.waiting.push(publish);
    this.sendWaiting();
    return publish;
  }

  cancel(posted: Posted, error?: unknown): void {
    this.settle(posted as PendingPublish, error);
  }

  private settle(publish: PendingPublish, error?: unknown): void {
    const { settle, options } = publish;
    if (!settle) return;
    publish.settle = undefined;
    this.outstanding--;
    if (!options.channelClosed) this.budget.release(publish.bytes);
    settle(error);
    this.empty.check();
  }

  /** Whether nothing waits for the broker. */
  get idle(): boolean {
    return this.outstanding === 0;
  }

  /** Refuses new messages, waits up to `grace` milliseconds for the confirms, and fails the rest. */
  async close(grace: number): Promise<void> {
    this.closed = true;
    if (!this.idle) await within(grace, this.empty.wait());
    this.unsubscribe();
    for (const publish of [...(this.channel?.unconfirmed() ?? []), ...this.waiting.drain()]) {
      this.settle(publish, failures.closed(publish.sent, publish.message.properties.messageId));
    }
    this.sweep();
  }

  /** The session, if the broker takes publishes on it. */
  private get openSession(): Session | undefined {
    const { session } = this.connector;
    return session?.blocked === undefined ? session : undefined;
  }

  private refusal(): Error {
    return this.closed ? failures.closed(false) : failures.bufferFull(this.budget.limit, this.describeState());
  }

  private sendWaiting(): void {
    const session = this.openSession;
    if (!session) return;
    for (let publish; !this.busy && (publish = this.waiting.peek());) {
      const { channel } = this;
      if (!isWanted(publish)) this.settle(this.waiting.shift()!, publish.options.channelClosed?.reason);
      else if (!channel) void this.exclusively(session, () => this.openChannel(session));
      else if (channel === this.staleChannel)
        void this.exclusively(session, () => this.replaceChannel(session, channel));
      else if (!channel.hasRoom) return;
      else if (publish.options.needs?.met === false)
        void this.exclusively(session, this.meetNeeds.bind(this, session, publish));
      else if (this.toSendAlone > 0 || !this.accepted.has(kindOf(publish)))
        void this.exclusively(session, this.sendAlone.bind(this, channel, publish));
      else channel.send(this.waiting.shift()!);
    }
  }

  /** Holds back every message, so that their order is kept, while `step` runs. */
  private async exclusively(session: Session, step: () => Promise<void>): Promise<void> {
    this.busy = true;
    try {
      await step();
    } catch (error) {
      // A channel error has settled its publish, or the search for that has begun. Anything else would only repeat at once.
      if (!isChannelError(error) || this.failuresInARow > 3) await sleep(backoff(this.failuresInARow), session.ended);
      if (!session.ended.aborted) this.failuresInARow++;
    }
    this.busy = false;
    this.sendWaiting();
  }

  private async openChannel(session: Session): Promise<void> {
    const channel: ConfirmChannel = new ConfirmChannel(
      {
        delivered: (message) => this.hooks?.delivered(message),
        answered: (publish, error) => this.answered(publish, error),
        freed: () => {
          this.budget.confirmed();
          this.sendWaiting();
        },
        closed: (error, unconfirmed) => this.recover(channel, error, unconfirmed),
      },
      this.proof,
    );
    await channel.open(session.publishing);
    this.channel = channel;
    this.election.connected(this.timeout);
    await this.hooks?.opened(channel.raw);
  }

  private async replaceChannel(session: Session, channel: ConfirmChannel): Promise<void> {
    await channel.awaitConfirms();
    this.staleChannel = undefined;
    if (this.channel !== channel || channel.unconfirmed().length > 0) return;
    this.channel = undefined;
    this.hooks?.closed(new Error('A queue turned requests down while it elected a leader.'));
    await channel.raw.close();
    if (this.election.isUnderWay) await sleep(SWEEP_INTERVAL, session.ended);
  }

  private answered(publish: PendingPublish, error: Error | undefined): void {
    const { needs } = publish.options;
    this.failuresInARow = 0;
    if (isNack(error) && this.election.isSuspected(this.hooks !== undefined)) this.staleChannel = this.channel;
    if (isNack(error) && this.election.isUnderWay) return this.waiting.push(publish);
    if (error instanceof UnroutableError && needs?.hasQueues) needs.met = false;
    this.settle(publish, error);
  }

  private async meetNeeds(session: Session, publish: PendingPublish): Promise<void> {
    try {
      await publish.options.needs!.meet(session);
    } catch (error) {
      if (!(error instanceof TopologyError)) throw error;
      this.settle(publish, error);
    }
  }

  private async sendAlone(channel: ConfirmChannel, publish: PendingPublish): Promise<void> {
    await channel.awaitConfirms();
    if (this.channel !== channel || this.waiting.peek() !== publish || !isWanted(publish)) return;
    this.toSendAlone = Math.max(this.toSendAlone - 1, 0);
    await channel.sendAlone(this.waiting.shift()!);
    if (publish.sent) this.accepted.add(kindOf(publish));
  }

  private recover(channel: ConfirmChannel, error: Error, unconfirmed: PendingPublish[]): void {
    if (this.channel === channel) this.channel = undefined;
    if (isChannelError(error) && channel.alone) {
      this.toSendAlone = this.failuresInARow = 0;
      if (channel.alone.options.needs) channel.alone.options.needs.met = false;
      this.accepted.delete(kindOf(channel.alone));
      this.settle(channel.alone, failures.channelError(channel.alone.message, error));
    } else if (isChannelError(error)) {
      this.toSendAlone = unconfirmed.length;
      this.accepted.clear();
      for (const { options } of unconfirmed) if (options.needs) options.needs.met = false;
    }
    if (!isChannelError(error)) this.election.connectionLost();
    this.hooks?.closed(error);
    this.waiting.unshiftAll(unconfirmed);
    // A connection reports its loss after its channels do, so the next step waits until that is known.
    void Promise.resolve().then(() => this.sendWaiting());
  }

  /** One timer serves every deadline, and notices the publishes whose delivery's channel has closed. */
  private sweep(): void {
    const now = performance.now();
    const isOver = (publish: PendingPublish): boolean => publish.deadline <= now || !isWanted(publish);
    for (const publish of [...(this.channel?.unconfirmed().filter(isOver) ?? []), ...this.waiting.extract(isOver)]) {
      if (!publish.settle) continue;
      const { message, sent, options } = publish;
      this.settle(
        publish,
        options.channelClosed?.reason ?? failures.timedOut(message, this.timeout, sent, this.describeState()),
      );
    }
    this.budget.swept();
    if (!this.idle) return;
    clearInterval(this.sweeper);
    this.sweeper = undefined;
  }

  private describeState(): string {
    const { session, problem } = this.connector;
    if (!session) return `no connection: ${problem}`;
    return session.blocked === undefined
      ? 'the broker is slow to confirm'
      : `the broker is blocked: ${session.blocked}`;
  }
}

function isWanted({ settle, options }: PendingPublish): boolean {
  return settle !== undefined && !options.channelClosed?.aborted;
}

function kindOf({ message: { exchange, properties } }: PendingPublish): string {
  return properties.userId === undefined ? exchange : `${exchange}\0${properties.userId}`;
}
