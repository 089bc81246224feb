import { Subject } from 'rxjs';
import { assembleReader, type CallableDefinition } from './blueprint/assemble.js';
import { type Blueprint, drawBlueprint } from './blueprint/blueprint.js';
import type { Definitions } from './blueprint/definitions.js';
import { Connector } from './connection/connector.js';
import { TopologyKeeper } from './connection/topology-keeper.js';
import type { Isolation } from './consuming/quarantine.js';
import { QueueConsumer } from './consuming/queue-consumer.js';
import type { Context, Services } from './context.js';
import { ConfigError } from './errors.js';
import { type WarrenEvent, WarrenEvents } from './events.js';
import { Log, type LogSink } from './log.js';
import type { Settings } from './options.js';
import { DelayRelay } from './publishing/delay-relay.js';
import { Destinations } from './publishing/destinations.js';
import { Outbox } from './publishing/outbox.js';
import { ResultPublisher } from './publishing/result-publisher.js';
import { Sender } from './publishing/sender.js';
import type { Disclose } from './rpc/responder.js';
import { RpcClient } from './rpc/rpc-client.js';
import type { Transport } from './transport/transport.js';
import { within } from './util/async.js';

/** Confirms get at least this many milliseconds at shutdown, even if handlers have used up `drainTimeout`. */
const LEAST_GRACE = 500;

/** One named connection and all that runs on it. Its life is `configure`, `connect`, `consume`, `stop`, `close`. */
export class Warren {
  readonly context: Context;
  readonly connector: Connector;
  readonly keeper: TopologyKeeper;
  readonly outbox: Outbox;
  readonly sender: Sender;
  readonly results: ResultPublisher;
  readonly rpc: RpcClient;
  readonly relay: DelayRelay;
  readonly events: WarrenEvents;
  consumers: readonly QueueConsumer[] = [];
  /** The app is shutting down. */
  closing = false;
  /** Set by `stop`: some handler outlasted `drainTimeout`. */
  missedDeadline = false;
  private readonly services: Services;
  private readonly subject = new Subject<WarrenEvent>();
  private drawn: Blueprint | undefined;
  private deadline: number | undefined;

  constructor(
    settings: Settings,
    readonly transport: Transport,
    sink: LogSink,
    isolation: Isolation,
  ) {
    const context = (this.context = {
      settings,
      log: new Log(sink),
      clock: transport.clock,
      emit: (event: WarrenEvent) => this.subject.next(event),
    });
    this.events = new WarrenEvents((subscriber) => this.subject.subscribe(subscriber));
    this.connector = new Connector(context, transport);
    this.keeper = new TopologyKeeper(context, transport);
    this.outbox = new Outbox(context, this.connector, settings.publishTimeout, 'stored');
    this.services = {
      context,
      connector: this.connector,
      outbox: this.outbox,
      directReplies: new Outbox(
        context,
        this.connector,
        settings.publishTimeout,
        transport.inProcess ? 'stored' : 'routed',
      ),
      isolation,
      repair: () => this.keeper.repair(),
    };
    this.relay = new DelayRelay(this.services, this.keeper);

    const destinations = new Destinations(this.keeper, () => this.blueprint.planner);
    this.sender = new Sender(context, this.outbox, destinations, this.relay);
    this.results = new ResultPublisher(this.services, this.sender);
    this.rpc = new RpcClient(context, this.connector, destinations);
  }

  get blueprint(): Blueprint {
    if (this.drawn) return this.drawn;
    throw new ConfigError(
      'Warren has not started yet. Use it from onModuleInit on, not in a constructor or factory; in a test, call init() first.',
    );
  }

  /** Checks the definitions and builds the consumers. Touches no broker. */
  configure(definitions: Definitions<CallableDefinition>, disclose: Disclose): void {
    const { services } = this;
    const blueprint = (this.drawn = drawBlueprint(this.context.settings, definitions));
    this.consumers = blueprint.queues.map(
      (queue) => new QueueConsumer(services, queue.spec, assembleReader(queue, blueprint.plan, { services, disclose })),
    );
  }

  /** Connects and declares the topology. From here on, messages can be published. */
  connect(): Promise<void> {
    return this.connector.start((session, strict) => this.keeper.prepare(session, this.blueprint.plan, strict));
  }

  /** Starts the consumers. */
  async consume(): Promise<void> {
    await Promise.all(this.consumers.map((consumer) => consumer.start(!this.context.settings.lazy)));
    if (this.context.settings.delays !== false) void this.relay.watch();
  }

  /** Stops the consumers and waits for their handlers. Resolves with whether all finished in time. */
  async drain(): Promise<boolean> {
    const { drainTimeout } = this.context.settings;
    const deadline = Date.now() + drainTimeout;
    const responders = this.consumers.filter(({ spec }) => spec.replies);
    const others = this.consumers.filter(({ spec }) => !spec.replies);
    const drained = others.map((consumer) => consumer.drain(drainTimeout));
    // A running handler may yet need a reply that only this process can give. Responders keep time of their own to finish.
    if (others.some((consumer) => consumer.status().active > 0)) await within(drainTimeout / 2, Promise.all(drained));
    drained.push(...responders.map((consumer) => consumer.drain(deadline - Date.now())));
    return (await Promise.all(drained)).every(Boolean);
  }

  /** Drains for good. Publishing still works. */
  async stop(): Promise<void> {
    const { drainTimeout } = this.context.settings;
    this.closing = true;
    this.deadline ??= Date.now() + drainTimeout;
    const [inTime] = await Promise.all([this.drain(), this.relay.stop(drainTimeout)]);
    this.missedDeadline ||= !inTime;
  }

  /** Waits for open confirms, within what is left of `drainTimeout`, and closes. Leaves no socket or timer. */
  async close(): Promise<void> {
    await this.stop();
    await Promise.all([
      this.rpc.close(),
      this.services.directReplies.close(0),
      this.outbox.close(Math.max(this.deadline! - Date.now(), LEAST_GRACE)),
    ]);
    await this.connector.close();
    this.context.log.flush();
    this.subject.complete();
  }
}
