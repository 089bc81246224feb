/** A window aims to hold at most this many bytes, but never fewer messages than its handlers need. */
export const MAX_BYTES = 32 * 1024 * 1024;
/** Holding more than this means that messages grew while the window was wide. */
export const FLOOD_BYTES = 2 * MAX_BYTES;

/** How many messages a consumer should hold in ordinary times. */
export interface Window {
  readonly size: number;
  /** What keeps every handler call supplied. */
  readonly floor: number;
  /** Records one handled message, of `parallel` that were under way. Returns whether `size` changed. */
  record(milliseconds: number, bytes: number, parallel: number): boolean;
  /** The consumer holds more than `FLOOD_BYTES`, and the latest message has this size. Returns whether `size` changed. */
  fit(latestBytes: number): boolean;
  /** Goes to the floor, until the handlers have shown that more is safe. */
  reset(): void;
}
