/** What a library sends the statements of one transaction through. */
export interface Connection {
  query(statement: string | { readonly text: string }, ...rest: unknown[]): Promise<unknown>;
}

/** The rejection of a query that comes after the end of its transaction. */
export function tooLate(): Promise<never> {
  return Promise.reject(new Error('The transaction has ended. Await every query before the handler returns.'));
}

/**
 * Runs `work`, and if that fails, has `connection` refuse all but the rollback. Work can outlive a failed handler, as in
 * `Promise.all`, and a statement that follows the rollback would commit by itself. `connection` is changed, so it must
 * belong to this transaction alone.
 */
export async function fenced<Result>(connection: Connection, work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    const query = connection.query.bind(connection);
    // While a nested transaction is open, a library may ask only for a rollback to its savepoint.
    connection.query = (statement) =>
      /^rollback\b/i.test(typeof statement === 'string' ? statement : statement.text) ? query('ROLLBACK') : tooLate();
    throw error;
  }
}
