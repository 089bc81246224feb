import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ConfigError } from '../../core/errors.js';
import { render, TEMPLATE_SUFFIX } from '../../schematics/template.js';
import { type Source, VENDORED } from './source.js';

/**
 * A kind of service. It gets the templates in `files/shared` and those in the folder of its own name. A line of a shared
 * template that starts with `{{plain}}` or `{{postgres}}` is for that kind only.
 */
export type Kind = 'plain' | 'postgres';

const TEMPLATES = fileURLToPath(new URL('files', import.meta.url));

/** The command that starts the servers of each kind. */
export const START_SERVERS: Readonly<Record<Kind, string>> = {
  plain: 'docker compose up -d --wait rabbitmq   # or set RABBITMQ_URL',
  postgres: 'docker compose up -d --wait rabbitmq postgres   # or set RABBITMQ_URL and DATABASE_URL',
};

/** What the other kind's mark is filled in with. No template or value holds it. */
const LEFT_OUT = '\0';

/** Reads `--database`. */
export function resolveKind(database: string | undefined): Kind {
  if (database === undefined) return 'plain';
  if (database.trim().toLowerCase() === 'postgres') return 'postgres';
  // The value is not repeated, because it may be a URL with a password.
  throw new ConfigError(
    "--database takes only 'postgres'. Leave it out for a service without a database. The service reads its database's URL from DATABASE_URL.",
  );
}

/** The files of a new service, by their path in it. */
export function serviceFiles(name: string, kind: Kind, { specifier, tarball }: Source): Map<string, string | Buffer> {
  const values = {
    name,
    warren: JSON.stringify(specifier),
    copyVendor: tarball ? 'COPY vendor vendor\n' : '',
    startServers: START_SERVERS[kind],
    plain: LEFT_OUT,
    postgres: LEFT_OUT,
    [kind]: '',
  };
  const files = new Map<string, string | Buffer>();
  for (const folder of [join(TEMPLATES, 'shared'), join(TEMPLATES, kind)]) {
    for (const file of templatesIn(folder)) {
      const lines = render(join(folder, file), values).split('\n');
      // npm leaves some dotfiles out of a package, so templates spell the leading dot as an underscore.
      files.set(file.replace(/^_/, '.'), lines.filter((line) => !line.startsWith(LEFT_OUT)).join('\n'));
    }
  }
  return tarball ? files.set(VENDORED, tarball) : files;
}

function templatesIn(folder: string): string[] {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith(TEMPLATE_SUFFIX))
    .map((file) => file.slice(0, -TEMPLATE_SUFFIX.length))
    .sort();
}
