import type { AppSettings } from './options.js';

/** The broker takes the name of an OAuth 2 account from its token, and ignores the user name. */
const JWT = /^eyJ[\w-]*\.[\w-]*\.[\w-]*$/;

/** The account through whose own queues the app delays. Without one, it uses the shared queues. */
export function delayAccountOf(settings: AppSettings): string | undefined {
  const { delayAccount, declare } = settings;
  if (delayAccount !== undefined) return delayAccount || undefined;
  // An app that declares nothing cannot expect its account's queues to exist.
  return declare ? loginAccount(settings) : undefined;
}

/**
 * The name under which the broker knows the app, if the login settles it for good. A certificate or a token names the
 * account itself, and a `credentials` function may give another name at each call.
 */
function loginAccount({ endpoints, credentials }: AppSettings): string | undefined {
  if (typeof credentials === 'function') return undefined;
  const logins = endpoints.map((endpoint) => ({ ...endpoint, ...credentials }));
  const { username } = logins[0]!;
  const isFixed = logins.every(
    (login) => login.mechanism === 'plain' && login.username === username && !JWT.test(login.password),
  );
  return isFixed && username !== '' ? username : undefined;
}
