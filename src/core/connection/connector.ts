import type { Context } from '../context.js';
import { ConnectionError, WarrenError } from '../errors.js';
import type { Endpoint, Transport } from '../transport/transport.js';
import { backoff, Condition, ignore, sleep, systemClock, within } from '../util/async.js';
import { formatDuration } from '../util/duration.js';
import { messageOf } from '../util/text.js';
import { diagnose } from './diagnose.js';
import { describeEndpoint } from './endpoint.js';
import { askForCredentials } from './login.js';
import { Session } from './session.js';
import { renewTokens } from './token-renewal.js';

/** Readies a new session before anyone uses it. With `strict`, start-up is waiting and a `WarrenError` stops it. */
type PrepareSession = (session: Session, strict: boolean) => Promise<void>;

/** A session that ends sooner than this does not reset the backoff, so a flapping broker is not hammered. */
const STABLE_AFTER = 250;

/** Keeps a session open: tries the nodes in turn, and after a loss reconnects for ever with jittered backoff. */
export class Connector {
  /** The open, prepared session, if there is one. */
  session: Session | undefined;
  /** Why there is none. */
  problem: string;
  private readonly listeners = new Set<() => void>();
  private readonly stopping = new AbortController();
  private readonly decided = new Condition(() => this.session !== undefined || this.stopping.signal.aborted);
  /** The session of the latest attempt, whether it is being prepared, in use or over. */
  private latest?: Session;
  private running?: Promise<void>;
  private strict = false;

  constructor(
    private readonly context: Context,
    private readonly transport: Transport,
  ) {
    this.problem = `${describeEndpoint(context.settings.endpoints[0]!)}: no answer yet.`;
  }

  /** Calls back whenever a session opens, ends, or is blocked or unblocked. Returns a function that stops that. */
  onChange(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Resolves once connected, or at once if `lazy`. After a rejection nothing is left open. */
  async start(prepare: PrepareSession): Promise<void> {
    const { lazy, connectTimeout } = this.context.settings;
    this.strict = !lazy;
    this.running = this.run(prepare);
    if (lazy) return;

    const outcome = Promise.race([this.decided.wait(), this.running]);
    try {
      if (await within(connectTimeout, outcome)) return await outcome;
      throw new ConnectionError(
        `Could not connect to RabbitMQ within ${formatDuration(connectTimeout)}. ${this.problem}`,
      );
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** Gives the session, waiting through an outage for as long as a publish would. */
  async connected(): Promise<Session> {
    if (!this.session) await within(this.context.settings.publishTimeout, this.decided.wait());
    if (this.session) return this.session;
    throw new ConnectionError(`There is no connection to RabbitMQ: ${this.problem}`);
  }

  /** Ends the session and every attempt to open one. */
  async close(): Promise<void> {
    const { session } = this;
    this.stopping.abort(new Error('The app is shutting down.'));
    if (session) await session.close();
    else this.latest?.destroy(this.stopping.signal.reason as Error);
    await this.running?.catch(ignore);
    this.problem = 'the app has closed.';
    this.decided.check();
  }

  private async run(prepare: PrepareSession): Promise<void> {
    const { signal } = this.stopping;
    const { endpoints } = this.context.settings;
    for (let turn = 0, failures = 0; !signal.aborted; turn++) {
      const session = await this.attempt(endpoints[turn % endpoints.length]!, prepare);
      const since = systemClock.now();
      if (session) await this.serve(session);
      if (session && systemClock.now() - since >= STABLE_AFTER) failures = 0;
      if (failures++ % endpoints.length === 0)
        await sleep(backoff(Math.floor((failures - 1) / endpoints.length)), signal);
    }
  }

  private async attempt(node: Endpoint, prepare: PrepareSession): Promise<Session | undefined> {
    const { settings, log } = this.context;
    const { signal } = this.stopping;
    try {
      const endpoint = await this.withCredentials(node);
      const session = (this.latest = await Session.open(this.transport, endpoint, settings.name, signal));
      signal.throwIfAborted();
      void renewTokens(this.context, session);
      this.problem = `${describeEndpoint(node)}: connected, but the topology is still being declared.`;
      await prepare(session, this.strict);
      session.ended.throwIfAborted();
      return session;
    } catch (error) {
      this.latest?.destroy(error as Error);
      if (signal.aborted) return undefined;
      const { text, fatal } =
        error instanceof WarrenError
          ? { text: error.message, fatal: !(error instanceof ConnectionError) }
          : diagnose(node, error);
      this.problem = text;
      if (fatal && this.strict) {
        throw error instanceof WarrenError
          ? error
          : new ConnectionError(`Could not connect to RabbitMQ. ${text}`, { cause: error });
      }
      log.warn('failed attempts to connect', `Cannot connect, and will try again. ${text}`);
      return undefined;
    }
  }

  private async withCredentials(endpoint: Endpoint): Promise<Endpoint> {
    const { credentials, connectTimeout } = this.context.settings;
    if (typeof credentials !== 'function') return { ...endpoint, ...credentials };
    return { ...endpoint, ...(await askForCredentials(credentials, connectTimeout, this.stopping.signal)) };
  }

  /** Offers the session to everyone, and returns when it has ended. */
  private serve(session: Session): Promise<void> {
    const { log } = this.context;
    if (session.ended.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      session.ended.addEventListener('abort', () => {
        this.session = undefined;
        resolve();
        if (this.stopping.signal.aborted) return;
        const reason = messageOf(session.ended.reason);
        this.problem = `${describeEndpoint(session.endpoint)}: ${reason}`;
        log.warn('lost connections', `Lost the connection, and will reconnect. ${this.problem}`);
        this.announce('disconnected', reason);
      });
      session.onBlocked = () => {
        const reason = session.blocked;
        if (reason === undefined) log.info('alarms that ended', 'The broker takes publishes again.');
        else log.warn('alarms', `The broker takes no publishes: ${reason}. Consumers carry on.`);
        this.announce(reason === undefined ? 'unblocked' : 'blocked', reason);
      };
      this.session = session;
      this.strict = false;
      log.info('connections', `Connected to ${describeEndpoint(session.endpoint)}.`);
      this.announce('connected');
      this.decided.check();
    });
  }

  private announce(state: 'connected' | 'disconnected' | 'blocked' | 'unblocked', reason?: string): void {
    for (const listener of this.listeners) listener();
    this.context.emit({ type: 'connection', state, reason });
  }
}
