import { ConfigError, ConnectionError } from '../errors.js';
import { type Credentials, credentialsRule } from '../settings.js';
import { sleep } from '../util/async.js';
import { messageOf } from '../util/text.js';

/** Calls the app's credentials function, and waits for it until `timeout` milliseconds have passed or `signal` aborts. */
export async function askForCredentials(
  ask: () => Credentials | Promise<Credentials>,
  timeout: number,
  signal: AbortSignal,
): Promise<Credentials> {
  const answer = (async () => ask())();
  const answered = new AbortController();
  const stop = (): void => answered.abort();
  signal.addEventListener('abort', stop, { signal: answered.signal });
  const late = sleep(timeout, answered.signal).then(() => Promise.reject(new Error('it did not answer in time')));
  const { username, password } =
    (await Promise.race([answer, late])
      .catch((cause: unknown) => {
        throw new ConnectionError(`The credentials function failed: ${messageOf(cause)}`, { cause });
      })
      .finally(stop)) ?? {};
  if (!credentialsRule.accepts({ username, password })) {
    throw new ConfigError(`WarrenModule: the credentials function must return ${credentialsRule.expected}.`);
  }
  return { username, password };
}

/**
 * When a password expires by this machine's clock, in milliseconds since 1970. Only a JWT says so; any other password
 * gives `Infinity`. The token is taken to be valid at `now`, so claims that contradict this are put down to clock skew.
 */
export function expiryOf(password: string, now: number): number {
  const { exp, iat } = claimsOf(password);
  if (typeof exp !== 'number') return Infinity;
  const lifetime = typeof iat === 'number' && iat < exp ? (exp - iat) * 1000 : Infinity;
  const left = exp * 1000 - now;
  return now + (left > 0 ? Math.min(left, lifetime) : lifetime);
}

/** The signature is the broker's to verify. */
function claimsOf(password: string): { exp?: unknown; iat?: unknown } {
  const parts = password.split('.');
  if (parts.length !== 3) return {};
  try {
    return (JSON.parse(Buffer.from(parts[1]!, 'base64url').toString()) as object | null) ?? {};
  } catch {
    return {};
  }
}
