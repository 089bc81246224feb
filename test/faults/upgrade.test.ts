// The release and the checkout on the same queues. Both see only the public API and the release's documented permissions.
import { beforeAll, expect, test } from '@jest/globals';
import { type BrokerNode, describeOwnNode, NODE_TIMEOUT, ownNode, Peer, until } from '../support/index.js';
import { type Build, compileBuilds, Instance } from './upgrade/instance.js';

/** The queues of service.ts that a paused process leaves to the other one. */
const COMPETING = ['quorum', 'classic', 'limited', 'limited-classic', 'shared'];
/** Those whose retries wait on the broker for as long as a test needs. */
const RETRYING = [...COMPETING, 'single'];
const KINDS = [...RETRYING, 'defaults', 'ordered'];
const TIMEOUT = 180_000;

/** From docs/permissions.md of the release: declaring, delays, requests and dead letters. */
const PERMISSIONS = {
  configure: /^(tasks|q-[^.]+(\.dlq|\.retry\..+)?|warren\.delay.*|warren\.lock\..+)$/.source,
  write: /^(amq\.default|tasks|q-[^.]+|warren\.delay.*)$/.source,
  read: /^(tasks|q-[^.]+(\.dlq|\.retry\..+)?|warren\.delay.*)$/.source,
};

describeOwnNode('an upgrade from 0.1.0', () => {
  let node: BrokerNode, builds: string;

  beforeAll(async () => {
    builds = compileBuilds();
    node = await ownNode();
  }, NODE_TIMEOUT);

  /** The delay queues belong to a vhost, so each test has its own. */
  async function freshVhost(vhost: string) {
    const peer = new Peer(await node.addVhost(vhost));
    const url = await node.addUser({ username: vhost, password: 'secret', vhost, ...PERMISSIONS });
    const start = (build: Build) => Instance.start(builds, build, url);
    /** Call it when all processes have stopped, so that no message is unacked. */
    const expectNothingLeft = async () => {
      const queues = JSON.parse(await node.ctl('list_queues', '--vhost', vhost, '--formatter', 'json', 'name'));
      for (const { name } of queues.filter(({ name }) => !/^warren\.(lock|temporary)/.test(name)))
        await until(async () => (await peer.depth(name)) === 0, `${name} to be empty`);
    };
    return { peer, start, expectNothingLeft };
  }

  const publish = (from: Instance, kind: string, task: { id: string; [more: string]: unknown }, options = {}) =>
    from.call('publisher.publish', 'tasks', kind, task, {
      messageId: task.id,
      headers: { tenant: 'acme' },
      ...options,
    });

  const forAll = (instance: Instance, action: 'pause' | 'resume', kinds: string[]) =>
    Promise.all(kinds.map((kind) => instance.call(`consumers.${action}`, `q-${kind}`)));

  /** What a handler must see of a message, whichever way it took. */
  const intact = (kind: string, id: string) => ({
    queue: `q-${kind}`,
    exchange: 'tasks',
    routingKey: kind,
    messageId: id,
    tenant: 'acme',
  });

  test(
    'the new code finishes the messages, retries, delays and dead letters that the release left',
    async () => {
      const { peer, start, expectNothingLeft } = await freshVhost('handover');
      const old = await start('old');
      for (const kind of KINDS) await publish(old, kind, { id: `dead ${kind}`, fails: 'old', permanently: true });
      for (const kind of KINDS) await until(async () => (await peer.depth(`q-${kind}.dlq`)) === 1);
      for (const kind of RETRYING) await publish(old, kind, { id: `retry ${kind}`, fails: 'old' });
      for (const kind of RETRYING) await old.ran('failed', `retry ${kind}`);
      await old.call('consumers.drain');

      await publish(old, 'quorum', { id: 'expired' }, { expiration: 1 });
      await until(async () => (await peer.depth('q-quorum.dlq')) === 2);
      const waiting = (kind: string) => [1, 2, 3].map((n) => `waiting ${kind} ${n}`);
      for (const kind of KINDS) for (const id of waiting(kind)) await publish(old, kind, { id });
      const delayedAt = Date.now();
      for (const seconds of [1, 7]) await publish(old, 'quorum', { id: `delay ${seconds}` }, { delay: seconds * 1000 });
      await old.stop();
      expect(old.runs('handled')).toEqual([]);

      const next = await start('new');
      for (const kind of KINDS) {
        for (const id of waiting(kind))
          expect(await next.ran('handled', id)).toMatchObject({ ...intact(kind, id), attempt: 1 });
      }
      const ordered = next.runs('handled').filter(({ queue }) => queue === 'q-ordered');
      expect(ordered.map(({ id }) => id)).toEqual(waiting('ordered'));
      for (const kind of RETRYING) {
        const id = `retry ${kind}`;
        const failures = old.runs('failed').filter((run) => run.id === id).length;
        expect(await next.ran('handled', id)).toMatchObject({ ...intact(kind, id), attempt: failures + 1 });
      }
      for (const seconds of [1, 7]) {
        const run = await next.ran('handled', `delay ${seconds}`);
        expect(run).toMatchObject(intact('quorum', run.id));
        expect(run.at - delayedAt).toBeGreaterThanOrEqual(seconds * 1000);
      }

      for (const kind of KINDS) {
        const id = `dead ${kind}`;
        const error = { name: 'PermanentError', message: 'Failed in old.' };
        const letters: object[] = [{ messageId: id, routingKey: kind, reason: 'failed', attempts: 1, error }];
        if (kind === 'quorum') letters.push({ messageId: 'expired', reason: 'expired' });
        expect(await next.call('deadLetters.list', `q-${kind}`)).toMatchObject(letters);
        expect(await next.call('deadLetters.replay', `q-${kind}`)).toBe(letters.length);
        expect(await next.ran('handled', id)).toMatchObject({ ...intact(kind, id), attempt: 1 });
      }
      await next.ran('handled', 'expired');
      await next.stop();

      const handled = next.runs('handled').map(({ id }) => id);
      expect(handled).toEqual([...new Set(handled)]);
      await expectNothingLeft();
    },
    TIMEOUT,
  );

  test.each<[Build, Build]>([
    ['old', 'new'],
    ['new', 'old'],
  ])(
    'both builds share queues, retries, dead letters, requests and delays, with the %s one started first',
    async (firstBuild, secondBuild) => {
      const { peer, start, expectNothingLeft } = await freshVhost(`${firstBuild}-first`);
      const first = await start(firstBuild);
      const second = await start(secondBuild);
      const handledBy = (id: string) =>
        until(() => [first, second].flatMap((one) => one.runs('handled')).find((run) => run.id === id), id, 40_000);

      const delayedAt = Date.now();
      for (const from of [first, second])
        await publish(from, 'defaults', { id: `delay ${from.build}` }, { delay: 3000 });

      for (const [from, to] of [
        [first, second],
        [second, first],
      ]) {
        const responder = `q-ask-${to.build}`;
        expect(await from.call('rpc.request', responder, 7)).toEqual({ square: 49, build: to.build });
        await expect(from.call('rpc.request', responder, -1)).rejects.toMatchObject({
          name: 'RemoteError',
          remoteCode: 'NEGATIVE',
        });

        // One build fails the messages, and the other alone is there when they come back.
        const ids = (label: string) => COMPETING.map((kind) => [kind, `${label} ${kind} ${from.build}`] as const);
        await forAll(to, 'pause', [...COMPETING, 'forward']);
        await forAll(from, 'resume', [...COMPETING, 'forward']);
        for (const [kind, id] of ids('dead')) await publish(to, kind, { id, fails: from.build, permanently: true });
        for (const [kind, id] of ids('retry')) await publish(to, kind, { id, fails: from.build });
        for (const [, id] of ids('retry')) await from.ran('failed', id);
        for (const kind of COMPETING) await until(async () => (await peer.depth(`q-${kind}.dlq`)) === 1);
        await forAll(from, 'pause', COMPETING);
        await forAll(to, 'resume', COMPETING);

        await to.call('publisher.send', 'q-forward', { id: `result ${from.build}` });
        await to.ran('handled', `result ${from.build}`);
        for (const [kind, id] of ids('dead')) {
          const error = { message: `Failed in ${from.build}.` };
          expect(await to.call('deadLetters.list', `q-${kind}`)).toMatchObject([{ messageId: id, error }]);
          expect(await to.call('deadLetters.replay', `q-${kind}`)).toBe(1);
          expect(await to.ran('handled', id)).toMatchObject({ ...intact(kind, id), attempt: 1 });
        }
        for (const [kind, id] of ids('retry')) {
          const failures = from.runs('failed').filter((run) => run.id === id).length;
          expect(await to.ran('handled', id)).toMatchObject({ ...intact(kind, id), attempt: failures + 1 });
        }
      }

      for (const { build } of [first, second]) {
        const run = await handledBy(`delay ${build}`);
        expect(run).toMatchObject(intact('defaults', run.id));
        expect(run.at - delayedAt).toBeGreaterThanOrEqual(3000);
      }

      // The standby takes over an ordered queue when the active process leaves.
      const steps = Array.from({ length: 20 }, (_, n) => `step ${n}`);
      for (const id of steps.slice(0, 10)) await publish(second, 'ordered', { id });
      await first.stop();
      for (const id of steps.slice(10)) await publish(second, 'ordered', { id });
      await second.ran('handled', steps.at(-1)!);
      await second.stop();

      const handled = [first, second].flatMap((one) => one.runs('handled'));
      const inTime = handled.filter(({ queue }) => queue === 'q-ordered').sort((a, b) => a.at - b.at);
      expect(inTime.map(({ id }) => id)).toEqual(steps);
      expect(handled).toHaveLength(new Set(handled.map(({ id }) => id)).size);
      await expectNothingLeft();
    },
    TIMEOUT,
  );
});
