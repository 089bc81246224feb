import type { Observable, Observer, Operator, Subscription } from 'rxjs';
import { type WarrenEvent, WarrenEvents } from '../core/events.js';
import type { Log } from '../core/log.js';
import { describeError } from '../core/util/text.js';

type Listener = Partial<Observer<WarrenEvent>> | ((event: WarrenEvent) => void) | null;

/** `WarrenEvents` that logs what a subscriber throws. RxJS would raise it as an uncaught exception, which ends the process. */
export class GuardedEvents extends WarrenEvents {
  constructor(
    private readonly log: Log,
    subscribe?: ConstructorParameters<typeof WarrenEvents>[0],
  ) {
    super(subscribe);
  }

  override subscribe(
    listener?: Listener,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    const given = listener && typeof listener === 'object' ? listener : { next: listener, error, complete };
    // An operator's own subscriber passes its errors on, and must keep its teardown.
    if ('unsubscribe' in given && 'add' in given) return super.subscribe(given as Observer<WarrenEvent>);
    return super.subscribe({
      next: (event) => this.guard(() => given.next?.(event)),
      error: (cause: unknown) => (given.error ? this.guard(() => given.error!(cause)) : this.report(cause)),
      complete: () => this.guard(() => given.complete?.()),
    });
  }

  /** Keeps the guard on what `pipe` returns. */
  override lift<R>(operator?: Operator<WarrenEvent, R>): Observable<R> {
    return Object.assign(new GuardedEvents(this.log), { source: this, operator }) as unknown as Observable<R>;
  }

  private guard(call: () => unknown): void {
    try {
      Promise.resolve(call()).catch((error: unknown) => this.report(error));
    } catch (error) {
      this.report(error);
    }
  }

  private report(error: unknown): void {
    const { message, stack } = describeError(error);
    this.log.error('failures of event subscribers', `A subscriber of WarrenEvents threw: ${message}`, { stack });
  }
}
