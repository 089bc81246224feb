import { within } from '../../util/async.js';
import type { Admission } from '../admission/admission.js';
import type { Load } from '../load.js';
import type { DeliverySource } from '../source/source.js';
import type { PrefetchController } from './prefetch-controller.js';

/** A wider window is only faster, so running handlers get this many milliseconds to finish before it is put off. */
const WAIT_TO_WIDEN = 100;
const PAUSE_AFTER_FAILURE = 5000;

/** Changes the prefetch of a consumer that must not be cancelled: it stops new starts, waits for the active messages, and replaces the channel. */
export class ChannelReplacer {
  private notBefore = 0;

  constructor(
    private readonly source: Pick<DeliverySource, 'prefetch' | 'replaceChannel'>,
    private readonly prefetch: Pick<PrefetchController, 'wanted'>,
    private readonly admission: Admission,
    private readonly load: Load,
    /** Messages may start again. */
    private readonly done: () => void,
  ) {}

  /** Replaces the channel if its prefetch is not the wanted one, or with `force` in any case. */
  request(force: boolean): void {
    const { wanted } = this.prefetch;
    const current = this.source.prefetch;
    if (this.admission.isReplacingChannel || wanted === undefined || (wanted === current && !force)) return;
    const isOptional = wanted > current && !force;
    if (isOptional && this.load.active > 0 && Date.now() < this.notBefore) return;
    this.admission.isReplacingChannel = true;
    void this.replace(isOptional).then(() => {
      this.admission.isReplacingChannel = false;
      this.done();
    });
  }

  private async replace(isOptional: boolean): Promise<void> {
    const idle = this.load.idle.wait();
    if (!isOptional) await idle;
    else if (!(await within(WAIT_TO_WIDEN, idle))) return void (this.notBefore = Date.now() + PAUSE_AFTER_FAILURE);
    const { wanted } = this.prefetch;
    if (wanted !== undefined) await this.source.replaceChannel(wanted);
  }
}
