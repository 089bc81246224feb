// The column `envelope` of `warren.outbox`. Users' databases store it, so later releases must go on reading this form.
import type { Prerequisite, TopologyManager } from '../../../core/connection/topology-manager.js';
import { parseTagged, stringifyTagged } from '../../../core/message/tagged-json.js';
import { PreparedMessage } from '../../../core/publisher/prepared-message.js';
import type { PublishStep } from '../../../core/publisher/publish-pipeline.js';
import type { Sink } from '../../../core/publisher/sink/sink.js';
import type { TopologyPlan } from '../../../core/topology/planner.js';
import type { Outgoing } from '../../../core/transport/wire.js';
import { BoundedMap } from '../../../core/util/bounded-map.js';
import { milliseconds } from '../../../core/util/duration.js';
import { TransactionSink } from './transaction-sink.js';

/** All of a message but its body. */
export interface Envelope extends Omit<Outgoing, 'body' | 'original'> {
  /** Milliseconds, counted from the row's `created_at`. */
  readonly delay?: number;
  /** The exchange or the queues to declare first, if the publisher had not declared them yet. */
  readonly declare?: TopologyPlan;
}

/** Reads the column. */
export function readEnvelope(stored: string): Envelope {
  return parseTagged(stored) as Envelope;
}

/** Turns messages into envelopes, and back into messages that are ready for the broker. */
export class Envelopes {
  private readonly delays = new WeakMap<Outgoing, number>();
  /** By their plans. Once the relay has met one, later envelopes go without that plan. */
  private readonly prerequisites = new BoundedMap<string, Prerequisite>(1024);

  constructor(
    private readonly broker: Sink,
    private readonly topology: Pick<TopologyManager, 'prerequisite'>,
    private readonly delayStep: PublishStep,
  ) {}

  /** Takes the place of the delay step. A message for the outbox keeps its own address, and is delayed as it leaves. */
  readonly publishStep: PublishStep = (message, options, payload) => {
    if (!(message.sink instanceof TransactionSink)) this.delayStep(message, options, payload);
    else if (options.delay !== undefined) this.delays.set(message, milliseconds(options.delay));
  };

  write(message: PreparedMessage): string {
    const { exchange, routingKey, mandatory, properties, needs } = message;
    const declare = needs?.met ? undefined : needs?.plan;
    if (declare) this.prerequisites.set(stringifyTagged(declare), needs!);
    const envelope: Envelope = {
      exchange,
      routingKey,
      mandatory,
      properties,
      delay: this.delays.get(message),
      declare,
    };
    // Only headers and arguments can hold bytes or a bigint.
    return properties.headers || declare ? stringifyTagged(envelope) : JSON.stringify(envelope);
  }

  /** `age` is how many milliseconds the message has spent in the outbox. */
  read(stored: string, body: Buffer, age: number): PreparedMessage {
    const { exchange, routingKey, mandatory, properties, delay = 0, declare } = readEnvelope(stored);
    const route = {
      kind: 'publish',
      exchange,
      routingKey,
      sink: this.broker,
      needs: declare && this.needs(declare),
    } as const;
    const message = new PreparedMessage(route, mandatory, properties, body);
    const remaining = delay - Math.max(age, 0);
    if (remaining > 0) this.delayStep(message, { delay: remaining }, undefined);
    return message;
  }

  private needs(plan: TopologyPlan): Prerequisite {
    const key = stringifyTagged(plan);
    if (!this.prerequisites.has(key)) this.prerequisites.set(key, this.topology.prerequisite(plan));
    return this.prerequisites.get(key)!;
  }
}
