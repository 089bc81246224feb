// What Warren reads of an amqplib connection beyond its documented interface. See also internals.ts.
import type { Socket } from 'node:net';
import type { ChannelModel } from 'amqplib';

/** The state of one connection's link. */
export interface Link {
  /** The heartbeat timeout in seconds, as agreed with the broker. */
  readonly heartbeat: number;
  readonly stream: Socket;
}

/** The link of an open connection. */
export function linkOf(model: ChannelModel): Link {
  return model.connection as unknown as Link;
}
