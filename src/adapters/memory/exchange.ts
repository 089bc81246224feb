import { isDeepStrictEqual } from 'node:util';
import { matchesHeaders, matchesTopic, topicWords } from '../../core/topology/matching.js';
import type { ExchangeDeclaration, Table } from '../../core/transport/wire.js';
import { preconditionFailed } from './channel-errors.js';
import type { Queue } from './queue.js';

const MATCH_MODES: readonly unknown[] = [undefined, 'all', 'any', 'all-with-x', 'any-with-x'];

/** What an exchange can be bound to. */
export type Destination = Queue | Exchange;

interface Binding {
  readonly destination: Destination;
  readonly key: string;
  readonly words: readonly string[];
  readonly arguments: Table;
}

/** An exchange and the bindings that lead away from it. */
export class Exchange {
  private bindings: Binding[] = [];

  constructor(readonly declaration: ExchangeDeclaration) {}

  get bound(): boolean {
    return this.bindings.length > 0;
  }

  /** Binding twice is the same as binding once. */
  bind(destination: Destination, key: string, args: Table): void {
    if (this.declaration.type === 'headers' && !MATCH_MODES.includes(args['x-match'])) {
      throw preconditionFailed('Invalid x-match field value; expected all, any, all-with-x, or any-with-x');
    }
    this.unbind(destination, key, args);
    this.bindings.push({ destination, key, words: topicWords(key), arguments: args });
  }

  /** Returns whether there was such a binding. */
  unbind(destination: Destination, key: string, args: Table): boolean {
    return this.remove(
      (binding) =>
        binding.destination === destination && binding.key === key && isDeepStrictEqual(binding.arguments, args),
    );
  }

  /** Removes every binding to the destination, and returns whether there was any. */
  unbindAll(destination: Destination): boolean {
    return this.remove((binding) => binding.destination === destination);
  }

  /** The destinations, one step away, of a message with any of these routing keys. They may repeat. */
  match(keys: readonly string[], headers: Table | undefined): Destination[] {
    return this.matching(keys, headers).map((binding) => binding.destination);
  }

  private matching(keys: readonly string[], headers: Table | undefined): Binding[] {
    switch (this.declaration.type) {
      case 'fanout':
        return this.bindings;
      case 'direct':
        return this.bindings.filter((binding) => keys.includes(binding.key));
      case 'headers':
        return this.bindings.filter((binding) => matchesHeaders(binding.arguments, headers));
      case 'topic': {
        const split = keys.map(topicWords);
        return this.bindings.filter((binding) => split.some((words) => matchesTopic(binding.words, words)));
      }
    }
  }

  private remove(unwanted: (binding: Binding) => boolean): boolean {
    const before = this.bindings.length;
    this.bindings = this.bindings.filter((binding) => !unwanted(binding));
    return this.bindings.length < before;
  }
}
