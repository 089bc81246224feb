import type { MessagePattern } from '../../features/rpc/nest-protocol.js';
import { decorate } from '../metadata.js';

/** Under `protocol: 'nest'`, gives the handler what `ClientProxy` emits or sends with this pattern. Repeatable. */
export function Pattern(pattern: MessagePattern): MethodDecorator {
  return (target, key, descriptor) => {
    decorate('Pattern', target, key, descriptor).patterns.unshift(pattern);
  };
}
