import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { decode } from '../../src/core/message/decode.js';
import { encode } from '../../src/core/message/encode.js';

const ID = 9007199254740993n;
const read = (text: string) => decode(Buffer.from(text), {}, 'json', 0);
const write = (payload: unknown) => encode(payload, 'json').body.toString();

const unsafe = fc.oneof(fc.bigInt(2n ** 53n, 2n ** 54n), fc.bigInt(2n ** 53n, 10n ** 40n));
const text = fc.string({ unit: fc.constantFrom(...'"\\:,[ n-\ufeffé\n', '\ud800', `${ID}`) });
const { tree } = fc.letrec((tie) => ({
  tree: fc.oneof(
    { depthSize: 'small' },
    fc.oneof(
      unsafe,
      unsafe.map((n) => -n),
      fc.maxSafeInteger(),
      text,
      fc.constantFrom(null, true, 1e21, 0.1 + 0.2),
    ),
    fc.array(tie('tree'), { maxLength: 4 }),
    fc.dictionary(text, tie('tree'), { maxKeys: 4, noNullPrototype: true }),
  ),
}));

test('any payload reads back the same, wherever its large integers fall', () => {
  fc.assert(
    fc.property(tree, fc.nat(16), (payload, shift) => {
      expect(read(' '.repeat(shift) + write(payload))).toEqual(payload);
    }),
    { seed: 11, numRuns: 1000 },
  );
});

test('beside a large integer, every other value is what JSON.parse gives', () => {
  const odd = [
    '{"__proto__":{"admin":true},"constructor":1}',
    `{"a":${ID},"a":[],"b":1,"a":{}}`,
    `[${ID}.0,${ID}e0,-0,1e400,0.${ID},1E-${ID},9007199254740991,-9007199254740991]`,
    `{"${ID}":"\\":${ID},","\\u0031":"\\u0031n\\udc00"}`,
  ];
  const other = fc.oneof(
    fc.constantFrom(...odd),
    fc.json().filter((json) => !/[^.\d]\d{16}/.test(` ${json}`)),
  );
  fc.assert(
    fc.property(other, (json) => {
      expect(read(`[${json},\r\n\t${ID}]`)).toStrictEqual([JSON.parse(json), ID]);
    }),
    { seed: 12, numRuns: 300, examples: odd.map((json) => [json]) },
  );
  expect(Object.entries(read(`{"__proto__":${ID}}`) as object)).toEqual([['__proto__', ID]]);
});

test('beside a bigint, every other value is what JSON.stringify gives', () => {
  const payload = [
    new Date(0),
    undefined,
    { gone: undefined, key: { toJSON: (key: string) => key } },
    Buffer.of(1),
    {},
  ];
  expect(write([payload, ID])).toBe(`[${JSON.stringify(payload)},${ID}]`);
});

test('a large integer is read beside a string of 15 MB', () => {
  expect(read(`{"file":"${'x'.repeat(15e6)}","id":${ID}}`)).toHaveProperty('id', ID);
});

test.each([
  [`{${ID}:1}`, /not JSON/],
  [`[0${ID}]`, /not JSON/],
  [`[${'9'.repeat(5000)}]`, /more than 4096 digits.*as strings/],
])('a body that cannot be read exactly is refused (%#)', (body, cause) => {
  expect(() => read(body)).toThrow(cause);
});
