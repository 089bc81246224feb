export { WarrenModule, type WarrenAsyncOptions, type WarrenOptionsFactory } from './nest/warren.module.js';
export type { Credentials, Limits, QueueOverride, WarrenOptions } from './core/options.js';

export { Bind, type HandlerDecorator } from './nest/decorators/bind.js';
export { Consumer } from './nest/decorators/consumer.js';
export { getWarrenToken, InjectWarren, type WarrenService } from './nest/decorators/inject-warren.js';
export { Ctx, MessageHeader, Payload, Payloads, type Pipe } from './nest/decorators/parameters.js';
export { Pattern } from './nest/decorators/pattern.js';
export { Publish, type PublishResultOptions, type ResultDecorator } from './nest/decorators/publish.js';
export { Reply, type ReplyOptions } from './nest/decorators/reply.js';
export type { MessageRequest } from './nest/invoker.js';

export { direct, fanout, headers, message, queue, temporaryQueue, topic } from './core/topology/values.js';
export type {
  Binding,
  BindingKeys,
  Contract,
  Exchange,
  ExchangeOptions,
  PayloadOf,
  Queue,
  QueueOptions,
  TemporaryQueue,
  TopologyOptions,
} from './core/topology/values.js';

export { Consumers } from './core/consuming/consumers.js';
export type { Delivery } from './core/consuming/delivery.js';
export type { ConsumerOptions } from './core/consuming/options.js';
export type { ConsumerStatus } from './core/consuming/status.js';
export type { RetryOption } from './core/retry/policy.js';

export { Publisher } from './core/publishing/publisher.js';
export type { PublishOptions } from './core/publishing/options.js';
export type { Publication } from './core/publishing/sender.js';

export { RpcClient, type RequestOptions, type RequestTarget } from './core/rpc/rpc-client.js';
export type { MessagePattern } from './core/rpc/nest-protocol.js';

export { Queues } from './core/queues.js';
export { DeadLetters, type DeadLetterOptions, type DeadLetterProgress } from './core/dead-letters/dead-letters.js';
export type { DeadLetter, DeadLetterReason } from './core/dead-letters/dead-letter.js';
export type { DeadLetterFilter } from './core/dead-letters/filter.js';
export { WarrenHealth, type ConnectionHealth, type ConsumerHealth, type HealthReport } from './core/health.js';
export { WarrenEvents } from './core/events.js';
export type {
  ConnectionEvent,
  ConsumerEvent,
  ConsumerState,
  DeadLetterEvent,
  DroppedEvent,
  GapEvent,
  RefusedEvent,
  RetryEvent,
  WarrenEvent,
} from './core/events.js';

export type { Codec, Format } from './core/message/format.js';
export type { MessageProperties, QueueStats, Table } from './core/transport/wire.js';
export type { Duration } from './core/util/duration.js';

export {
  ConfigError,
  ConnectionError,
  InvalidPayloadError,
  PermanentError,
  PublishAllError,
  PublishRefusedError,
  PublishTimeoutError,
  RemoteError,
  ReplyError,
  RpcTimeoutError,
  TopologyError,
  UnroutableError,
  WarrenError,
  type RefusalReason,
} from './core/errors.js';
