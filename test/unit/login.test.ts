import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { expiryOf } from '../../src/core/connection/login.js';

const NOW = 1_800_000_000;
const jwt = (claims: unknown) => `e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.c2ln`;

test.each<[string, unknown, number]>([
  ['a fresh token', { iat: NOW, exp: NOW + 60 }, 60],
  ['a cached token', { iat: NOW - 50, exp: NOW + 10 }, 10],
  ['a token without iat', { exp: NOW + 10 }, 10],
  ['a clock that is behind', { iat: NOW + 500, exp: NOW + 560 }, 60],
  ['a clock that is ahead', { iat: NOW - 560, exp: NOW - 500 }, 60],
  ['a token without exp', { iat: NOW }, Infinity],
  ['claims that are no object', null, Infinity],
])('the time left with %s', (_, claims, seconds) => {
  expect(expiryOf(jwt(claims), NOW * 1000)).toBe((NOW + seconds) * 1000);
});

test('no password throws, or counts as expired on arrival', () => {
  const claims = fc.record({ iat: fc.jsonValue(), exp: fc.oneof(fc.integer(), fc.jsonValue()) });
  const passwords = fc.oneof(
    fc.string(),
    fc.string().map((text) => `a.${text}.b`),
    claims.map(jwt),
  );
  fc.assert(
    fc.property(passwords, (password) => expiryOf(password, NOW * 1000) >= NOW * 1000),
    { seed: 1 },
  );
});
