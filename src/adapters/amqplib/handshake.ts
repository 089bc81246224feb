// amqplib drops the reply text when the broker closes a connection in place of opening the vhost, and offers no way to
// reach the socket before the handshake has succeeded. Only that text tells a connection limit from a missing vhost.
import net, { type Socket } from 'node:net';
import tls from 'node:tls';
import { BrokerError, ReplyCode } from '../../core/transport/broker-error.js';

const REFUSED_VHOST = 'Expected ConnectionOpenOk; got <ConnectionClose';
/** The rest of the reply text names the account, which stays out of errors. */
const CONNECTION_LIMIT = /(?:(?:user|node) )?connection limit \(\d+\) is reached/;

/** Runs amqplib's `connect`. If the broker refuses to open the vhost, it rejects with a `BrokerError` that says why. */
export async function handshake<T>(secure: boolean, connect: () => Promise<T>): Promise<T> {
  const { socket, result } = catchSocket(secure ? tls : net, connect);
  if (!socket) return result;
  const read = socket.read.bind(socket);
  let received = '';
  socket.read = (size): Buffer | null => {
    const bytes = read(size) as Buffer | null;
    if (bytes) received += bytes.toString('latin1');
    return bytes;
  };
  try {
    return await result;
  } catch (error) {
    if (!(error as Error).message.startsWith(REFUSED_VHOST)) throw error;
    const reason = CONNECTION_LIMIT.exec(received)?.[0] ?? 'the broker refused to open the vhost';
    throw new BrokerError(ReplyCode.notAllowed, `NOT_ALLOWED - ${reason}`);
  } finally {
    socket.read = read;
  }
}

/** amqplib makes its socket before `connect` returns, so no other code runs while the module's function is replaced. */
function catchSocket<T>(module: object, connect: () => T): { socket: Socket | undefined; result: T } {
  const original = Reflect.get(module, 'connect') as (...args: unknown[]) => Socket;
  let socket: Socket | undefined;
  Reflect.set(module, 'connect', (...args: unknown[]) => (socket = original(...args)));
  try {
    const result = connect();
    return { socket, result };
  } finally {
    Reflect.set(module, 'connect', original);
  }
}
