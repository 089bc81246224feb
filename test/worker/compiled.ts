import { BuiltCopy } from '../../scripts/common/built-copy.js';
import { cleanUpLast } from '../support/clean-up.js';

const copy = new BuiltCopy('test/worker', 'samples/worker');
cleanUpLast(() => copy.dispose());

/** The sources and the hosted apps as JavaScript. These tests start many processes, and each would compile them again. */
export const COMPILED = copy.path;
