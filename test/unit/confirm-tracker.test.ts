import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { ConfirmTracker, type Outcome } from '../../src/core/publisher/sink/confirm-tracker.js';

const publish = fc.record({
  id: fc.constantFrom('a', 'b', '\ud800'),
  body: fc.constantFrom('x', 'y'),
  header: fc.nat(2),
  taken: fc.boolean(),
});
const step = fc.oneof(
  { weight: 3, arbitrary: publish },
  { weight: 2, arbitrary: fc.record({ pick: fc.nat(), multiple: fc.boolean() }) },
);

test('each publish gets exactly its own outcome, however confirms are joined and ordered and ids repeat', () => {
  fc.assert(
    fc.property(fc.array(step, { maxLength: 900, size: 'max' }), (steps) => {
      const outcomes = new Map<number, Outcome[]>();
      const expected = new Map<number, Outcome[]>();
      const tracker = new ConfirmTracker<{ sequence: number; message: never }>(({ sequence }, outcome) =>
        outcomes.set(sequence, [...(outcomes.get(sequence) ?? []), outcome]),
      );
      let open: { sequence: number; taken: boolean }[] = [];
      const confirm = (index: number, multiple: boolean) => {
        const { sequence, taken } = open[index]!;
        // The broker joins only a run with one outcome.
        const joined = multiple && open.slice(0, index).every((other) => other.taken === taken);
        tracker.confirm(sequence, joined, taken);
        open = open.filter((other) => (joined ? other.sequence > sequence : other.sequence !== sequence));
      };

      for (const next of steps) {
        if ('pick' in next) {
          if (open.length > 0) confirm(next.pick % open.length, next.multiple);
          continue;
        }
        const sequence = expected.size + 1;
        const unroutable = next.header === 0;
        const message = (messageId: string) => ({
          exchange: 'e',
          routingKey: 'k',
          mandatory: true,
          body: Buffer.from(next.body),
          properties: { messageId, headers: { n: next.header } },
        });
        tracker.add({ sequence, message: message(next.id) as never });
        open.push({ sequence, taken: unroutable || next.taken });
        expected.set(sequence, [unroutable ? 'returned' : next.taken ? 'taken' : 'nacked']);
        if (unroutable) tracker.returned(message(Buffer.from(next.id).toString()));
      }
      expect(tracker.unconfirmed().map(({ sequence }) => sequence)).toEqual(open.map(({ sequence }) => sequence));
      while (open.length > 0) confirm(open.length - 1, true);
      expect(tracker.size).toBe(0);
      for (const [sequence, outcome] of expected) if (String(outcomes.get(sequence)) !== String(outcome)) return false;
      return true;
    }),
    { seed: 1, numRuns: 60 },
  );
});
