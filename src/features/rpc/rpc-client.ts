import type { Requester } from './requester.js';
import type { RequestOptions, RequestTarget } from './request-options.js';

/** Sends requests and awaits their replies. */
export class RpcClient {
  /** @internal */
  constructor(private readonly requester: Requester) {}

  /**
   * Resolves with the reply. Rejects with a `RemoteError` if the responder failed, an `UnroutableError` if its queue
   * does not exist, an `RpcTimeoutError`, or a `ConnectionError` if the connection was lost after the request was sent.
   */
  request<Reply = unknown>(target: RequestTarget, payload?: unknown, options?: RequestOptions): Promise<Reply> {
    return this.requester.request(target, payload, options) as Promise<Reply>;
  }

  /** @internal Whether no request is open. */
  get idle(): boolean {
    return this.requester.idle;
  }
}
