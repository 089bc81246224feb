import { parse } from 'node:path';
import { outliveReaders } from './signals.js';

const POLL_INTERVAL = 250;
/** A lone `&`, unlike those of `&&` and `2>&1`. */
const BACKGROUND = /(?<![&<>])&(?![&>])/;
const parent = process.ppid;

/**
 * Calls `stop` once the package script that started this process has ended. npm passes a signal only to the script's
 * shell, and some shells die of it without passing it on. A host that was put in the background is meant to stay.
 */
export function onScriptEnd(stop: (why: string) => void): void {
  const script = process.env.npm_lifecycle_script;
  // Every descendant of a script inherits the variable, so the script must name this program itself.
  if (!script?.includes(parse(process.argv[1] ?? '').name) || BACKGROUND.test(script)) return;
  const timer = setInterval(() => {
    if (process.ppid === parent) return;
    clearInterval(timer);
    outliveReaders();
    stop('The package script has ended');
  }, POLL_INTERVAL).unref();
}
