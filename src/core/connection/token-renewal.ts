import type { Context } from '../context.js';
import { backgroundClock, sleep, systemClock } from '../util/async.js';
import { messageOf } from '../util/text.js';
import { askForCredentials } from './login.js';
import type { Session } from './session.js';

/** The credentials function is not asked more often than this, in milliseconds. */
const LEAST_WAIT = 500;
/** Nor less often than this, once it has been asked in vain. */
const LONGEST_RETRY = 30_000;

/**
 * Keeps the session's token valid until the session ends. When half of the time that the token has left is over, it asks
 * the credentials function again, and it goes on asking until the function gives another token. Never rejects.
 */
export async function renewTokens({ settings, log }: Context, session: Session): Promise<void> {
  const { credentials, connectTimeout } = settings;
  const { ended } = session;
  if (typeof credentials !== 'function') return;
  for (let longest = Infinity; session.loginExpiresAt < Infinity;) {
    const left = session.loginExpiresAt - systemClock.now();
    // Past the expiry the waits grow again.
    await sleep(Math.max(Math.min(Math.abs(left) / 2, longest), LEAST_WAIT), ended, backgroundClock);
    if (ended.aborted) return;
    longest = LONGEST_RETRY;
    try {
      const login = await askForCredentials(credentials, connectTimeout, ended);
      if (login.password === session.endpoint.password) continue;
      session.renewLogin(login);
      longest = Infinity;
    } catch (error) {
      if (ended.aborted) return;
      log.warn('failed token renewals', `Cannot renew the token, and will try again. ${messageOf(error)}`);
    }
  }
}
