// Asking the server, again and again.

/** Longer than the server takes to give up on its node, so that its reason is heard. */
const PATIENCE = 15_000;

/**
 * The latest copy of one of the server's documents.
 * @template T
 */
export class Feed {
  /** @type {T | undefined} */
  value;
  /** @type {string | undefined} Why the last request failed. */
  failure;
  /** When `value` arrived. */
  heard = 0;
  #round = 0;
  #path = "";

  /**
   * @param {number} every Milliseconds between requests.
   * @param {() => void} onChange
   */
  constructor(every, onChange) {
    this.every = every;
    this.onChange = onChange;
  }

  /**
   * Forgets what it had, and follows `path` until it is given another.
   * @param {string} path
   */
  follow(path) {
    this.stop();
    this.moveTo(path);
  }

  /** Forgets what it had, and asks no more. */
  stop() {
    [this.value, this.failure, this.#path] = [undefined, undefined, ""];
    this.#round++;
  }

  /**
   * Like `follow`, but it keeps what it has until the answer comes.
   * @param {string} path
   */
  async moveTo(path) {
    if (path === this.#path) return;
    this.#path = path;
    const round = ++this.#round;
    while (round === this.#round) {
      const began = performance.now();
      const answer = await ask(path);
      if (round !== this.#round) return;
      this.failure = answer.failure;
      if (!answer.failure) [this.value, this.heard] = [/** @type {T} */ (answer.value), Date.now()];
      this.onChange();
      // A board that is slow to fetch and draw is fetched less often.
      const pause = answer.failure ? 1000 : Math.max(this.every, Math.min(performance.now() - began, 2000));
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }
}

/**
 * @param {string} path
 * @returns {Promise<{value?: unknown, failure?: string}>}
 */
async function ask(path) {
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(PATIENCE) });
    if (response.status === 403) return { failure: "meshctl ui has been restarted; open the URL that it printed" };
    const value = await response.json();
    return response.ok ? { value } : { failure: `${value.error.message}; ${value.error.hint}` };
  } catch {
    return { failure: "meshctl ui does not answer; start it again, and open the URL that it prints" };
  }
}
