import { hasReplyCode, ReplyCode } from '../transport/broker-error.js';
import type { Endpoint } from '../transport/transport.js';
import { messageOf, show } from '../util/text.js';
import { describeEndpoint } from './endpoint.js';

/** Why an attempt to connect failed. */
interface Diagnosis {
  /** Names the node, the cause and the fix. Never the password. */
  readonly text: string;
  /** Waiting will not help, so start-up fails at once. */
  readonly fatal: boolean;
}

const UNTRUSTED = /CERT|SELF_SIGNED|UNABLE_TO_(?:VERIFY|GET)/;

/** Explains a failed attempt to connect. */
export function diagnose(endpoint: Endpoint, error: unknown): Diagnosis {
  const code = String((error as NodeJS.ErrnoException | undefined)?.code);
  const message = messageOf(error).trim();
  const verdict = (fatal: boolean, cause: string): Diagnosis => ({
    fatal,
    text: `${describeEndpoint(endpoint)}: ${cause}`,
  });

  if (hasReplyCode(error, ReplyCode.accessRefused)) {
    const login = endpoint.mechanism === 'external' ? 'client certificate' : 'username or password';
    return verdict(
      true,
      `the broker refused the login: wrong ${login}. The guest account works only from the broker's own host.`,
    );
  }
  if (hasReplyCode(error, ReplyCode.notAllowed) && message.includes('connection limit')) {
    return verdict(
      false,
      `the broker takes no more connections (${message}). Each process needs two. Close others, or raise max-connections of the vhost or the account, or the node's connection_max.`,
    );
  }
  if (hasReplyCode(error, ReplyCode.notAllowed)) {
    return verdict(
      true,
      `the vhost ${show(endpoint.vhost)} does not exist, or this account may not open it. Create it and grant the account permissions on it.`,
    );
  }
  if (code.startsWith('ERR_OSSL')) {
    return verdict(
      true,
      `the tls options cannot be used (${code}). Give the contents of the files and not their names, a tls.key that belongs to tls.cert, and its passphrase if it has one.`,
    );
  }
  if (code.startsWith('ERR_SSL_')) {
    return verdict(
      true,
      `the TLS handshake failed (${code}). Check that the port speaks TLS, and if the broker wants a client certificate, set tls.cert and tls.key.`,
    );
  }
  if (UNTRUSTED.test(code)) {
    return verdict(
      true,
      `the server's certificate is not trusted (${message}). Give its CA in tls.ca, and connect by a name that it lists.`,
    );
  }
  if (message.startsWith('SASL mechanism'))
    return verdict(true, `${message}. Enable it on the broker, or remove auth_mechanism from the URL.`);
  if (code === 'ECONNREFUSED') return verdict(false, 'nothing is listening there. Start RabbitMQ, or correct the URL.');
  if (code === 'ENOTFOUND' || code === 'EAI_AGAIN')
    return verdict(false, 'the host name does not resolve. Correct the URL.');
  return verdict(false, `${message}. Check that this is the broker's AMQP port, and whether it needs amqps://.`);
}
