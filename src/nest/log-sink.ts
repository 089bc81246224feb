import { inspect } from 'node:util';
import { ConsoleLogger, Logger } from '@nestjs/common';
import type { LogFields, LogSink } from '../core/log.js';

/**
 * A line about a message. Structured loggers, such as nestjs-pino, index its properties and take `msg` as the text.
 * Any other logger that prints it, joins it to a string or reads its `message` gets the text.
 */
class StructuredLine {
  constructor(text: string, fields: LogFields, stack: string | undefined) {
    Object.assign(this, fields, { msg: text }, stack && { stack });
    const hidden = {
      message: text,
      toString: () => text,
      [inspect.custom]: () => (stack ? `${text}\n${stack}` : text),
    };
    for (const key of Reflect.ownKeys(hidden))
      Object.defineProperty(this, key, { value: Reflect.get(hidden, key), enumerable: false });
  }
}

/** Writes to the app's logger under `context`. Nest's own console logger gets plain text, as it would print the fields. */
export function nestLogSink(context: string): LogSink {
  const logger = new Logger(context);
  return ({ level, text, stack, fields }) => {
    if (fields && !(logger.localInstance instanceof ConsoleLogger))
      logger[level](new StructuredLine(text, fields, stack));
    else if (stack) logger.error(text, stack);
    else logger[level](text);
  };
}
