import { type ChannelModel, connect, credentials } from 'amqplib';
import type {
  Channel,
  ChannelListener,
  Connection,
  ConnectionListener,
  Endpoint,
  Transport,
} from '../../core/transport/transport.js';
import { backgroundClock, systemClock, within } from '../../core/util/async.js';
import { AmqplibChannel, type ChannelHost } from './amqplib-channel.js';
import { Wire } from './internals.js';
import { linkOf } from './link.js';
import { translateError } from './translate-error.js';

const CLOSE_TIMEOUT = 1000;
const KEEP_ALIVE_DELAY = 30_000;

/** Reaches RabbitMQ through amqplib. */
export class AmqplibTransport implements Transport {
  readonly clock = backgroundClock;
  readonly inProcess = false;

  async connect(
    endpoint: Endpoint,
    name: string,
    listener: ConnectionListener,
    signal: AbortSignal,
  ): Promise<Connection> {
    signal.throwIfAborted();
    // A socket obeys its signal for life, so it gets one that only this attempt can abort.
    const attempt = new AbortController();
    const abandon = (): void => attempt.abort(signal.reason);
    const cancelTimeout = systemClock.after(endpoint.attemptTimeout, () =>
      attempt.abort(new Error(`no answer within ${endpoint.attemptTimeout} ms`)),
    );
    signal.addEventListener('abort', abandon);
    try {
      return new AmqplibConnection(await open(endpoint, name, attempt.signal), listener);
    } catch (error) {
      throw attempt.signal.aborted ? attempt.signal.reason : translateError(error as Error);
    } finally {
      cancelTimeout();
      signal.removeEventListener('abort', abandon);
    }
  }
}

function open(endpoint: Endpoint, name: string, signal: AbortSignal): Promise<ChannelModel> {
  const { protocol, host: hostname, port, vhost, username, password, heartbeat, frameMax, channelMax } = endpoint;
  const socketOptions = {
    ...endpoint.tls,
    signal,
    noDelay: true,
    keepAlive: true,
    keepAliveDelay: KEEP_ALIVE_DELAY,
    clientProperties: { connection_name: name },
    credentials: endpoint.mechanism === 'external' ? credentials.external() : credentials.plain(username, password),
  };
  return connect(
    { protocol, hostname, port, vhost: encodeURIComponent(vhost), heartbeat, frameMax, channelMax },
    socketOptions as Parameters<typeof connect>[1],
  );
}

class AmqplibConnection implements Connection, ChannelHost {
  readonly wire: Wire;
  readonly isVersion3: boolean;
  readonly resumesConsumers: boolean;
  readonly prioritisesConsumers: boolean;
  readonly channelLimit: number;
  readonly heartbeat: number;
  failure: Error | undefined;
  private ended = false;

  constructor(
    private readonly model: ChannelModel,
    listener: ConnectionListener,
  ) {
    const { product, version } = model.connection.serverProperties;
    const [major = 0, minor = 0] = String(version).split('.').map(Number);
    this.isVersion3 = product === 'RabbitMQ' && major === 3;
    this.resumesConsumers = product === 'RabbitMQ' && major * 100 + minor >= 313;
    this.prioritisesConsumers = product === 'RabbitMQ' && major >= 4;
    this.wire = new Wire(model);
    this.channelLimit = this.wire.channelLimit;
    this.heartbeat = linkOf(model).heartbeat;
    model
      .on('blocked', (reason) => listener.blocked(reason))
      .on('unblocked', () => listener.blocked(undefined))
      .on('error', (error) => (this.failure ??= translateError(error)))
      .on('close', (error) => {
        this.failure ??= translateError(error ?? new Error('The connection was closed.'));
        this.wire.destroySocket();
        if (!this.ended) listener.lost(this.failure);
      });
  }

  async openChannel(listener: ChannelListener, confirm = false): Promise<Channel> {
    try {
      if (this.failure) throw this.failure;
      const raw = await (confirm ? this.model.createConfirmChannel() : this.model.createChannel());
      if (this.failure) throw this.failure;
      return new AmqplibChannel(raw, this, listener);
    } catch (error) {
      throw this.failure ?? translateError(error as Error);
    }
  }

  async close(): Promise<void> {
    if (!this.failure) {
      this.end();
      await within(CLOSE_TIMEOUT, this.model.close());
    }
    this.destroy();
  }

  destroy(): void {
    this.end();
    this.wire.destroySocket();
  }

  private end(): void {
    this.ended = true;
    this.failure ??= new Error('The connection was closed.');
  }
}
