import type { WarrenEvent } from './events.js';
import type { Log } from './log.js';
import type { Settings } from './settings.js';
import type { Clock } from './util/clock.js';

/** What every part of one connection's runtime shares. */
export interface Context {
  readonly settings: Settings;
  readonly log: Log;
  readonly clock: Clock;
  emit(event: WarrenEvent): void;
}
