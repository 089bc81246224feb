import { expect } from '@jest/globals';
import fc from 'fast-check';
import { matchesTopic, topicWords } from '../../src/core/topology/matching.js';
import { binding, bodies } from './client.js';
import { contract } from './contract.js';

const dotted = (...words: string[]) =>
  fc.array(fc.constantFrom(...words), { maxLength: 5 }).map((chosen) => chosen.join('.'));
const patterns = dotted('a', 'b', '', '*', '#', '*', '#', 'a*');
// In a key, `*` and `#` are ordinary words.
const keys = fc.uniqueArray(dotted('a', 'b', '', 'a', 'b', '', 'a*', '*', '#'), { minLength: 30, maxLength: 30 });

contract('topic matching', (it, { atLeast }) => {
  // 4.3 refuses a binding key with more than two `#`.
  const bindable = patterns.filter(
    (one) => !atLeast(4, 3) || topicWords(one).filter((word) => word === '#').length <= 2,
  );

  it('matchesTopic predicts what the broker routes, empty words included', async (client) => {
    const { main } = client;
    const [exchange, queue] = [await client.exchange('topic'), await client.queue()];
    const agrees = fc.asyncProperty(bindable, keys, async (pattern, sent) => {
      await main.channel.bind(binding(exchange, queue, pattern));
      await Promise.all(sent.map((key) => main.publish(exchange, key, key, {}, false)));
      await main.channel.unbind(binding(exchange, queue, pattern));
      const predicted = sent.filter((key) => matchesTopic(topicWords(pattern), topicWords(key)));
      expect(bodies(await main.drain(queue))).toEqual(predicted);
    });
    const edges = ['', '.', '..', 'a', 'a.', '.a', 'a..b'];
    const examples = ['', '.', '*', '#', '*.*', '#.#', '#.', '.#', 'a.*.b'].map((one): [string, string[]] => [
      one,
      edges,
    ]);
    await fc.assert(agrees, { seed: 5672, numRuns: 300, examples });
  });
});
