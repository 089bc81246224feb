import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';

/**
 * Writes `src` as it was at `commit` into the folder `to`, from the history of the repository at `root`.
 *
 * @throws Error if the history lacks the commit, as a shallow clone does.
 */
export function extractSource(root: string, commit: string, to: string): void {
  let archive: Buffer;
  try {
    archive = execFileSync('git', ['archive', commit, 'src'], { cwd: root, maxBuffer: Infinity, stdio: 'pipe' });
  } catch (cause) {
    throw new Error(
      `The commit ${commit} cannot be read from the git history of ${root}. Use a full clone, or run \`git fetch --unshallow\`.`,
      { cause },
    );
  }
  mkdirSync(to, { recursive: true });
  execFileSync('tar', ['-xf', '-', '-C', to], { input: archive });
}
