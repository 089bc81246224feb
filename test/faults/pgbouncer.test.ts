// Not part of `npm test`, which installs all that it needs: conda-forge has no PgBouncer.
import { describe } from '@jest/globals';
import { behindPgBouncer } from '../support/postgres.js';
import { withPg } from '../transactions/libraries.js';
import { onServer } from '../transactions/on-server.js';

describe('pg behind PgBouncer', () => onServer(withPg, behindPgBouncer));
