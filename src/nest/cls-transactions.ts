import type { Database } from '../features/transactions/database.js';
import type { ShareTransaction } from '../features/transactions/transaction-runner.js';
import type { Component } from './internals.js';

/** What Warren uses of the `TransactionHost` of `@nestjs-cls/transactional`, which it does not import. */
interface TransactionHost {
  readonly tx: unknown;
  readonly cls: { run<R>(options: { ifNested: 'inherit' }, work: () => R): R };
  setTxInstance(transaction: unknown): void;
}

/** If the app has a `TransactionHost` for this database: what makes its repositories use a handler's transaction. */
export function shareWithRepositories(
  components: readonly Component[],
  database: Database,
): ShareTransaction | undefined {
  const host = components
    .filter(({ type }) => type.name === 'TransactionHost')
    .map(({ wrapper }) => wrapper.instance as TransactionHost)
    .find(({ tx }) => tx === database.client);
  if (!host) return undefined;
  return (transaction, work) =>
    host.cls.run({ ifNested: 'inherit' }, () => {
      host.setTxInstance(transaction);
      return work();
    });
}
