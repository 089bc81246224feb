import { within } from '../../core/util/async.js';
import type { BrokerAccess } from './broker-access.js';
import { KeepAlive } from './keep-alive.js';
import { deleteLeftovers } from './leftovers.js';

/** The most milliseconds that upkeep adds to a shutdown. */
const CLOSE_TIMEOUT = 3000;

/** Looks after an app's retry, delay and dead-letter queues: renews them while it runs, and deletes needless ones at its end. */
export class QueueUpkeep {
  private readonly keepAlive: KeepAlive;

  constructor(private readonly broker: BrokerAccess) {
    this.keepAlive = new KeepAlive(broker);
  }

  start(): void {
    void this.keepAlive.run();
  }

  /** Call it while the connection is still open. Never rejects. */
  async close(): Promise<void> {
    await within(
      CLOSE_TIMEOUT,
      this.keepAlive.stop().then(() => deleteLeftovers(this.broker)),
    );
  }
}
