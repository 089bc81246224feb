import { setImmediate as nextTurn } from 'node:timers/promises';
import { PublishAllError, PublishRefusedError } from '../errors.js';
import { Condition } from '../util/async.js';
import { messageOf, show } from '../util/text.js';
import type { Publication } from './publication.js';
import type { PublishPipeline } from './publish-pipeline.js';
import { IN_FLIGHT } from './sink/sink.js';

/** Messages encoded between two turns of the event loop, so that the broker works while the next are prepared. */
const BURST = 256;

/** Implements `Publisher.publishAll`. */
export async function publishAll(
  pipeline: PublishPipeline,
  source: Iterable<Publication> | AsyncIterable<Publication>,
): Promise<number> {
  const maxBytes = Math.min(IN_FLIGHT.bytes, pipeline.limits.buffer / 2);
  const failed: { index: number; error: unknown }[] = [];
  let taken = 0;
  let open = 0;
  let openBytes = 0;
  const hasRoom = (): boolean => failed.length > 0 || (open < IN_FLIGHT.messages && openBytes < maxBytes);
  const room = new Condition(hasRoom);
  const finished = new Condition(() => open === 0);

  /** Returns a promise if the next one has to wait. */
  const post = (publication: Publication): Promise<unknown> | undefined => {
    refuseStrayKeys(publication);
    const index = taken++;
    let bytes = 0;
    open++;
    bytes = pipeline.post(publication, (error) => {
      if (error !== undefined) failed.push({ index, error });
      open--;
      openBytes -= bytes;
      room.check();
      finished.check();
    });
    openBytes += bytes;
    // Its schema is asynchronous, so the sink does not have it yet, and the next one could overtake it.
    if (bytes === 0) return finished.wait();
    if (!hasRoom()) return room.wait();
    return taken % BURST === 0 ? nextTurn() : undefined;
  };

  try {
    if (Symbol.asyncIterator in source) {
      for await (const publication of source) {
        await post(publication);
        if (failed.length > 0) break;
      }
    } else {
      for (const publication of source) {
        const pause = post(publication);
        if (pause) await pause;
        if (failed.length > 0) break;
      }
    }
  } catch (error) {
    failed.push({ index: taken++, error });
  }
  await finished.wait();

  const [first] = failed.sort((a, b) => a.index - b.index);
  if (!first) return taken;
  throw new PublishAllError(
    `${failed.length} of the first ${taken} messages failed, the others among them are stored, and no more were taken. Message ${first.index}: ${messageOf(first.error)}`,
    taken,
    failed,
  );
}

/** An option beside the payload compiles in a `map`, and would otherwise be lost in silence: a delay, or an id. */
function refuseStrayKeys(publication: Publication): void {
  for (const key in publication) {
    if (
      key === 'payload' ||
      key === 'exchange' ||
      key === 'routingKey' ||
      key === 'queue' ||
      key === 'contract' ||
      key === 'options'
    )
      continue;
    throw new PublishRefusedError(
      'invalid',
      `An item has the key ${show(key)}. Give { exchange, routingKey }, { queue } or { contract } with payload, and put the rest under options.`,
    );
  }
}
