// Every pattern here takes time linear in the text, which may be foreign and megabytes long.

/** What follows `://` in a URL with a password. That runs to the last "@", because people forget to encode the character. */
const LOGIN = /^([^\s:/?#"'<>[]*):([^\s@]*)@(?:[^\s"]*@)?/;
/** What `LOGIN` took for a password is a port and a path, if the URL ends before the "@". */
const PORT = /^\d+(?:[/?#].*[,;"'<>\\)]|["'<>\\)])/;
/** The path or query of a web address may itself hold an "@". */
const WEB_PORT = /^\d+[/?#]/;
const WEB_SCHEME = /(?:http|ws)s?$/i;
/** What follows `://` in `https://TOKEN@host`. */
const TOKEN_LOGIN = /^[^\s:/?#"'<>,;]+@/;
/** With one of these passwords, the user name is the secret. */
const PLACEHOLDER = /^(?:|x|x-oauth-basic)$/i;

/** In each, the first group is what comes before the secret. */
const LABELLED = [
  /((?:authorization["']?\s?[:=]>?\s?["']?(?:basic|bearer|token|apikey) |x-api-key["']?\s?[:=]>?\s?["']?))[\w.~+/=-]+/gi,
  // "Bearer token is missing" is prose.
  /(\bBearer )(?!(?:tokens?|auth|authentication|authorization|scheme|header|prefix|realm|error|and|in|is|or)(?![\w~+/-]|\.\w))[\w.~+/=-]+/g,
  /((?:(?:api|access|account|private|secret|subscription)[-_]?key|token|secret|passw(?:or)?d|pwd|signature|[?&](?:key|sig|auth|pass))=)[^\s&"']+/gi,
];

/** Hides the credentials in a text: the login of a URL, an authorization header, and parameters such as `api_key=`. */
export function redact(text: string): string {
  const hidden = text.includes('@') ? text.split('://').map(hideLogin).join('://') : text;
  return LABELLED.reduce((rest, pattern) => rest.replace(pattern, '$1***'), hidden);
}

function hideLogin(part: string, index: number, parts: string[]): string {
  if (index === 0) return part;
  const [login, user = '', password = ''] = LOGIN.exec(part) ?? [];
  const isPort = PORT.test(password) || (WEB_PORT.test(password) && WEB_SCHEME.test(parts[index - 1]!.slice(-5)));
  if (login === undefined || isPort) return part.replace(TOKEN_LOGIN, '***@');
  const shown = PLACEHOLDER.test(password) || user.includes('@') ? '' : `${user}:`;
  return `${shown}***@${part.slice(login.length)}`;
}
