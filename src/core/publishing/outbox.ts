import { performance } from 'node:perf_hooks';
import { clearInterval, setInterval } from 'node:timers';
import type { Connector } from '../connection/connector.js';
import type { Session } from '../connection/session.js';
import type { Context } from '../context.js';
import { TopologyError } from '../errors.js';
import { isObjection } from '../transport/broker-error.js';
import type { Channel } from '../transport/transport.js';
import type { Incoming, Outgoing } from '../transport/wire.js';
import { backoff, Condition, sleep, within } from '../util/async.js';
import { Fifo } from '../util/fifo.js';
import { BufferBudget } from './buffer-budget.js';
import { ConfirmLine, type Proof } from './confirm-line.js';
import { isDelayed } from './delay-chain.js';
import { Election } from './election.js';
import { failures, isNack } from './failures.js';
import { Parcel, type Settle, settling, type Terms } from './parcel.js';

/** Lets RPC receive replies on the channel that its requests leave by. */
interface OutboxHooks {
  opened(channel: Channel): Promise<void>;
  delivered(message: Incoming): void;
  /** Called before anything is sent again. */
  broke(error: Error): void;
}

const NO_TERMS: Terms = {};
const SWEEP_INTERVAL = 100;

/**
 * Sends messages in order and settles each exactly once. It buffers through an outage, within a limit in bytes, and
 * sends again whatever a lost channel left unconfirmed.
 *
 * A bad publish closes its channel without saying which one it was. So the first message for each exchange and user id
 * travels alone, and after an unexpected objection so do the unconfirmed ones, until the culprit is found.
 */
export class Outbox {
  private readonly waiting = new Fifo<Parcel>();
  private readonly proven = new Set<string>();
  private readonly empty = new Condition(() => this.outstanding === 0);
  private readonly budget: BufferBudget;
  private readonly unsubscribe: () => void;
  private line: ConfirmLine | undefined;
  private outstanding = 0;
  private suspects = 0;
  private setbacks = 0;
  private busy = false;
  private readonly election = new Election();
  private staleLine: ConfirmLine | undefined;
  private closed = false;
  private sweeper: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: Context,
    private readonly connector: Connector,
    private readonly timeout: number,
    private readonly proof: Proof,
    private readonly hooks?: OutboxHooks,
  ) {
    this.budget = new BufferBudget(context.settings.limits.buffer, () => this.openSession !== undefined);
    this.unsubscribe = connector.onChange(() => this.pump());
  }

  /** Resolves on the broker's confirm. */
  send(message: Outgoing, terms?: Terms): Promise<void> {
    return new Promise((resolve) => {
      this.post(message, settling(resolve), terms);
    });
  }

  /** Throws while the buffer is known to be full. Encoding what is then refused would bloat the heap. */
  checkRoom(): void {
    if (this.budget.isFull && !this.closed) throw this.refusal();
  }

  /** Like `send`, with a callback, which a refusal calls before `post` returns. */
  post(message: Outgoing, settle: Settle, terms: Terms = NO_TERMS): Parcel {
    const parcel = new Parcel(message, settle, terms, terms.lease ? Infinity : performance.now() + this.timeout);
    if (this.closed || (!terms.lease && !this.budget.reserve(parcel.bytes))) {
      parcel.settle = undefined;
      settle(this.refusal());
      return parcel;
    }
    this.outstanding++;
    this.sweeper ??= setInterval(() => this.sweep(), Math.min(SWEEP_INTERVAL, this.timeout));
    this.waiting.push(parcel);
    this.pump();
    return parcel;
  }

  /** Settles a parcel, unless it is settled. If it was not yet sent, it never is. */
  finish(parcel: Parcel, error?: unknown): void {
    const { settle, terms } = parcel;
    if (!settle) return;
    parcel.settle = undefined;
    this.outstanding--;
    if (!terms.lease) this.budget.release(parcel.bytes);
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
    for (const parcel of [...(this.line?.unconfirmed() ?? []), ...this.waiting.drain()]) {
      this.finish(parcel, failures.closed(parcel.sent));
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

  private pump(): void {
    const session = this.openSession;
    if (!session) return;
    for (let parcel; !this.busy && (parcel = this.waiting.peek());) {
      const { line } = this;
      if (!isWanted(parcel)) this.finish(this.waiting.shift()!, parcel.terms.lease?.reason);
      else if (!line) void this.exclusively(session, () => this.openLine(session));
      else if (line === this.staleLine) void this.exclusively(session, () => this.replaceLine(session, line));
      else if (!line.hasRoom) return;
      else if (parcel.terms.needs?.met === false)
        void this.exclusively(session, this.meetNeeds.bind(this, session, parcel));
      else if (this.suspects > 0 || !this.proven.has(kindOf(parcel)))
        void this.exclusively(session, this.sendAlone.bind(this, line, parcel));
      else line.send(this.waiting.shift()!);
    }
  }

  /** Holds back every message, so that their order is kept, while `step` runs. */
  private async exclusively(session: Session, step: () => Promise<void>): Promise<void> {
    this.busy = true;
    try {
      await step();
    } catch (error) {
      // An objection has settled its parcel, or is about to find it. Anything else would only repeat at once.
      if (!isObjection(error) || this.setbacks > 3) await sleep(backoff(this.setbacks), session.ended);
      if (!session.ended.aborted) this.setbacks++;
    }
    this.busy = false;
    this.pump();
  }

  private async openLine(session: Session): Promise<void> {
    const line: ConfirmLine = new ConfirmLine(
      {
        delivered: (message) => this.hooks?.delivered(message),
        decided: (parcel, error) => this.decided(parcel, error),
        freed: () => {
          this.budget.confirmed();
          this.pump();
        },
        broke: (error, unconfirmed) => this.recover(line, error, unconfirmed),
      },
      this.proof,
    );
    await line.open(session.publishing);
    this.line = line;
    this.election.connected(this.timeout);
    await this.hooks?.opened(line.channel);
  }

  private async replaceLine(session: Session, line: ConfirmLine): Promise<void> {
    await line.settleDown();
    this.staleLine = undefined;
    if (this.line !== line || line.unconfirmed().length > 0) return;
    this.line = undefined;
    this.hooks?.broke(new Error('A queue turned requests down while it elected a leader.'));
    await line.channel.close();
    if (this.election.isUnderWay) await sleep(SWEEP_INTERVAL, session.ended);
  }

  private decided(parcel: Parcel, error: Error | undefined): void {
    const { terms, message } = parcel;
    this.setbacks = 0;
    if (isNack(error) && this.election.isSuspected(this.hooks !== undefined)) this.staleLine = this.line;
    if (isNack(error) && this.election.isUnderWay) return this.waiting.push(parcel);
    if (error && terms.needs && (message.exchange === '' || isDelayed(message))) terms.needs.met = false;
    this.finish(parcel, error);
  }

  private async meetNeeds(session: Session, parcel: Parcel): Promise<void> {
    try {
      await parcel.terms.needs!.meet(session);
    } catch (error) {
      if (!(error instanceof TopologyError)) throw error;
      this.finish(parcel, error);
    }
  }

  private async sendAlone(line: ConfirmLine, parcel: Parcel): Promise<void> {
    await line.settleDown();
    if (this.line !== line || this.waiting.peek() !== parcel || !isWanted(parcel)) return;
    this.suspects = Math.max(this.suspects - 1, 0);
    await line.sendAlone(this.waiting.shift()!);
    if (parcel.sent) this.proven.add(kindOf(parcel));
  }

  private recover(line: ConfirmLine, error: Error, unconfirmed: Parcel[]): void {
    if (this.line === line) this.line = undefined;
    if (isObjection(error) && line.alone) {
      this.suspects = this.setbacks = 0;
      if (line.alone.terms.needs) line.alone.terms.needs.met = false;
      this.proven.delete(kindOf(line.alone));
      this.finish(line.alone, failures.objected(line.alone.message, error));
    } else if (isObjection(error)) {
      this.suspects = unconfirmed.length;
      this.proven.clear();
      for (const { terms } of unconfirmed) if (terms.needs) terms.needs.met = false;
    }
    if (!isObjection(error)) this.election.connectionLost();
    this.hooks?.broke(error);
    this.waiting.unshiftAll(unconfirmed);
    // A connection reports its loss after its channels do, so the next step waits until that is known.
    void Promise.resolve().then(() => this.pump());
  }

  /** One timer serves every deadline and lease. */
  private sweep(): void {
    const now = performance.now();
    const isOver = (parcel: Parcel): boolean => parcel.deadline <= now || !isWanted(parcel);
    for (const parcel of [...(this.line?.unconfirmed().filter(isOver) ?? []), ...this.waiting.extract(isOver)]) {
      if (!parcel.settle) continue;
      const { message, sent, terms } = parcel;
      this.finish(parcel, terms.lease?.reason ?? failures.timedOut(message, this.timeout, sent, this.describeState()));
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

function isWanted({ settle, terms }: Parcel): boolean {
  return settle !== undefined && !terms.lease?.aborted;
}

function kindOf({ message: { exchange, properties } }: Parcel): string {
  return properties.userId === undefined ? exchange : `${exchange}\0${properties.userId}`;
}
