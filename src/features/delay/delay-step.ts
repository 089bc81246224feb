import type { Prerequisite } from '../../core/connection/topology-manager.js';
import type { PublishStep } from '../../core/publisher/publish-pipeline.js';
import { milliseconds } from '../../core/util/duration.js';
import { entryLevel, intoChain } from './delay-chain.js';
import type { DelayRelay } from './delay-relay.js';

/** The publish step that addresses a message with `delay` to the delay queues. */
export function delayStep(relay: DelayRelay): PublishStep {
  return (message, { delay }) => {
    const seconds = delay === undefined ? 0 : Math.ceil(milliseconds(delay) / 1000);
    if (seconds === 0) return;
    const { exchange, routingKey, mandatory, properties } = intoChain(message, seconds);
    const needs = both(message.needs, relay.prerequisite(entryLevel(seconds)));
    Object.assign(message, { exchange, routingKey, mandatory, properties, needs });
  };
}

function both(destination: Prerequisite | undefined, chain: Prerequisite): Prerequisite {
  if (!destination) return chain;
  return {
    hasQueues: chain.hasQueues,
    get met() {
      return destination.met && chain.met;
    },
    set met(value) {
      destination.met = chain.met = value;
    },
    async meet(session) {
      for (const one of [destination, chain]) if (!one.met) await one.meet(session);
    },
  };
}
