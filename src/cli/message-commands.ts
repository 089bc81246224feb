import type { Command } from 'commander';
import { pairs, positiveInteger, shortText } from './flags.js';

/** Defines `warren publish` and `warren tail`. `brokerOperation` adds a command with the flags that find a broker. */
export function addMessageCommands(brokerOperation: (name: string, description: string) => Command): void {
  brokerOperation('publish', "send one message, and wait for the broker's confirm")
    .argument('<exchange>', 'the exchange; amq.default sends straight to the queue that the key names')
    .argument('<routing-key>', 'the routing key')
    .argument('[body]', 'the body (default: standard input)')
    .option('--content-type <type>', 'anything but JSON is sent unchecked (default: application/json)', shortText)
    .option('-H, --header <name=value>', 'a text header, or name:=json for another type; repeatable', pairs)
    .option('--message-id <id>', '(default: a random one)', shortText)
    .option('--correlation-id <id>', 'the request or workflow that the message belongs to', shortText)
    .action(async (exchange, key, body, options) =>
      (await import('./commands/publish.js')).publishCommand(exchange, key, body, options),
    );

  brokerOperation('tail', 'show copies of the messages that are published to an exchange')
    .argument('<exchange>', 'the exchange')
    .argument('[keys...]', 'routing keys or topic patterns (default: #)')
    .option('-H, --header <name=value>', 'a header to match; repeatable', pairs)
    .option(
      '--bind',
      "bind to the exchange in place of reading the broker's trace; unroutable messages count as routed",
    )
    .option('--count <count>', 'stop after so many', positiveInteger)
    .option('--full', 'add the headers and the whole body')
    .action(async (exchange, keys, options) =>
      (await import('./commands/tail.js')).tailCommand(exchange, keys, options),
    );
}
