// A responder asks for a caller's time with an empty message to the caller's reply address. The question has the header
// x-warren-clock and a correlation id that matches no request, so other clients ignore it. The answer has the time there.
import { randomUUID } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import type { Connector } from '../../core/connection/connector.js';
import { Header } from '../../core/message/headers.js';
import { PreparedMessage } from '../../core/publisher/prepared-message.js';
import { hasReplyCode, ReplyCode } from '../../core/transport/broker-error.js';
import { DIRECT_REPLY_TO, type Incoming, type Outgoing } from '../../core/transport/wire.js';
import { ignore, within } from '../../core/util/async.js';
import { BoundedMap } from '../../core/util/bounded-map.js';
import type { ReplyChannel } from './reply-channel.js';

/** A caller's time in milliseconds since 1970; `'gone'` if its channel is closed; `undefined` if it has not answered. */
export type CallerTime = number | 'gone' | undefined;

interface Caller {
  /** Its clock minus `performance.now()`, so that a change to this host's clock does not affect it. */
  offset: CallerTime;
  askedAt: number;
  /** Set while requests wait for its first answer. */
  firstAnswer: Promise<unknown> | undefined;
}

const MAX_CALLERS = 4096;
/** The longest that requests wait for a caller's first answer. They never wait for a later one. */
const FIRST_ANSWER_WAIT = 1000;
/** A clock can be set, so a caller is asked again after this many milliseconds. */
const ASK_AGAIN_AFTER = 10_000;
const EMPTY = Buffer.alloc(0);

/** Knows the clocks of the callers whose requests have looked expired, by their direct reply address. */
export class CallerClocks {
  private readonly callers = new BoundedMap<string, Caller>(MAX_CALLERS);

  constructor(
    private readonly connector: Connector,
    private readonly getChannel: () => ReplyChannel,
  ) {}

  /** The result is a promise only until a new caller has answered. It never rejects. */
  timeAt(address: string): CallerTime | Promise<CallerTime> {
    const caller = this.callers.get(address) ?? this.add(address);
    if (caller.firstAnswer) return caller.firstAnswer.then(() => timeOf(caller));
    if (caller.offset !== 'gone' && performance.now() - caller.askedAt > ASK_AGAIN_AFTER)
      this.ask(address, caller).catch(ignore);
    return timeOf(caller);
  }

  private add(address: string): Caller {
    const caller: Caller = { offset: undefined, askedAt: 0, firstAnswer: undefined };
    caller.firstAnswer = within(FIRST_ANSWER_WAIT, this.ask(address, caller)).then(
      () => (caller.firstAnswer = undefined),
    );
    this.callers.set(address, caller);
    return caller;
  }

  private async ask(address: string, caller: Caller): Promise<void> {
    caller.askedAt = performance.now();
    if (await this.isGone(address)) {
      caller.offset = 'gone';
      return;
    }
    const channel = this.getChannel();
    const question = new PreparedMessage(
      { kind: 'request', exchange: '', routingKey: address, sink: channel.publisher },
      false,
      { correlationId: randomUUID(), replyTo: DIRECT_REPLY_TO, headers: { [Header.clock]: true } },
      EMPTY,
    );
    const answer = await new Promise<Incoming | undefined>((resolve) =>
      channel.call(question, ASK_AGAIN_AFTER, resolve),
    );
    const time = answer?.properties.headers?.[Header.clock];
    if (typeof time === 'number') caller.offset = time - performance.now();
  }

  /** The broker says so in one round trip, so a backlog from callers that have exited waits for no answer. */
  private async isGone(address: string): Promise<boolean> {
    try {
      return (await this.connector.session?.withChannel((channel) => channel.checkQueue(address)))?.consumers === 0;
    } catch (error) {
      return hasReplyCode(error, ReplyCode.notFound);
    }
  }
}

function timeOf({ offset }: Caller): CallerTime {
  return typeof offset === 'number' ? offset + performance.now() : offset;
}

/** The caller's answer, if the message is a responder's question about its clock. */
export function clockAnswer({ properties }: Incoming, now: number): Outgoing | undefined {
  const { headers, replyTo, correlationId } = properties;
  if (headers?.[Header.clock] !== true || !replyTo?.startsWith(DIRECT_REPLY_TO)) return undefined;
  return {
    exchange: '',
    routingKey: replyTo,
    mandatory: false,
    properties: { correlationId, headers: { [Header.clock]: now } },
    body: EMPTY,
  };
}
