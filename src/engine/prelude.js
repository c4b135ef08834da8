// Gives a script its globals. `send` writes a line to the host, and `log` adds one to the log.

/** JSON that does not match this holds no number that JavaScript would round. */
const LONG_NUMBER = /[\d.]{16}|\d[eE][+-]?\d{2}|\d{7}(\.\d*)?[eE]/;
/** No float needs more digits than this to be written. */
const FLOAT_DIGITS = 17;

/** @type {(text: string) => object} */
const rawJSON = /** @type {any} */ (JSON).rawJSON;

/** A number that a float may not hold exactly. It computes as a float, but prints every digit. */
class LongNumber extends Number {
  #digits;

  /** @param {string} digits */
  constructor(digits) {
    super(digits);
    this.#digits = digits;
  }

  toString() {
    return this.#digits;
  }

  toJSON() {
    return rawJSON(this.#digits);
  }
}

/**
 * Tells whether a value is a `Number` so large that it stands for several integers.
 * @param {unknown} value
 */
function isUnsafeInteger(value) {
  return Number.isInteger(value) && !Number.isSafeInteger(value);
}

/**
 * Returns a number that was read from JSON in a form that loses no digit.
 * @param {number} value
 * @param {string} written
 */
function exact(value, written) {
  if (/^-?\d+$/.test(written)) return Number.isSafeInteger(value) ? value : BigInt(written);
  const digits = written.replace(/[eE].*|\D/g, "").replace(/^0+|0+$/g, "");
  const isOutOfRange = !Number.isFinite(value) || (value === 0 && digits !== "");
  const isLong = digits.length > FLOAT_DIGITS || isUnsafeInteger(value);
  return isLong || isOutOfRange ? new LongNumber(written) : value;
}

/** Makes `JSON` keep every digit, since many tools give JSON as text for a script to parse. */
function keepDigitsInJson() {
  /** @type {(text: string, reviver?: Function) => any} */
  const parse = /** @type {any} */ (JSON.parse);
  JSON.parse = (text, reviver) => {
    if (!LONG_NUMBER.test(text)) return parse(text, reviver);
    /**
     * @this {unknown}
     * @param {string} key
     * @param {unknown} value
     * @param {{source?: string}} context
     */
    function revive(key, value, context) {
      const { source } = context;
      const isLong = typeof value === "number" && source && LONG_NUMBER.test(source);
      const kept = isLong ? exact(value, source) : value;
      if (typeof reviver !== "function") return kept;
      return Reflect.apply(reviver, this, [key, kept, context]);
    }
    return parse(text, revive);
  };
  Object.defineProperty(BigInt.prototype, "toJSON", {
    value() {
      return rawJSON(String(this));
    },
    writable: true,
    configurable: true,
  });
}

/**
 * Defines `args`, `call`, `search` and `console`, and returns the functions that `quickjs.rs` calls.
 * @param {(line: string) => void} send
 * @param {(text: string) => void} log
 * @param {string} args
 */
export function install(send, log, args) {
  keepDigitsInJson();
  const { parse, stringify } = JSON;
  /** @type {Map<number, {resolve: Function, reject: Function, error: Error}>} */
  const waiting = new Map();
  let count = 0;

  /** A replacer for maps, sets and errors, each of which JSON would write as `{}`. */
  const plain = (/** @type {string} */ _, /** @type {unknown} */ value) => {
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    return value instanceof Error ? String(value) : value;
  };

  /** A replacer like `plain`, which also refuses an integer that may have been rounded. */
  const sendable = (/** @type {string} */ key, /** @type {unknown} */ value) => {
    if (isUnsafeInteger(value)) {
      throw new RangeError(
        `\`${key}\` is ${value}, a Number so large that it may have lost digits: ` +
          'use a BigInt, such as 9007199254740993n or BigInt("9007199254740993")',
      );
    }
    return plain(key, value);
  };

  /** @param {unknown} value */
  function show(value) {
    const isText = typeof value === "string" || value instanceof Error;
    const text = isText ? String(value) : (stringify(value, plain) ?? String(value));
    // Half of a surrogate pair cannot be written as UTF-8.
    return text.replace(/\p{Surrogate}/gu, "\ufffd");
  }

  /** @param {object} request */
  function ask(request) {
    // The error is made now, so that its stack has the line of the script that asked.
    const error = new Error();
    const id = ++count;
    const line = Number(error.stack?.match(/script:(\d+)/)?.[1]);
    send(stringify({ id, line, ...request }, sendable));
    return new Promise((resolve, reject) => waiting.set(id, { resolve, reject, error }));
  }

  /** @param {unknown[]} values */
  const print = (...values) => log(values.map(show).join(" "));

  Object.assign(globalThis, {
    args: parse(args),
    async call(/** @type {unknown} */ name, /** @type {unknown} */ input) {
      if (typeof name !== "string" || typeof (input ?? {}) !== "object" || Array.isArray(input)) {
        throw new TypeError("call takes a tool's name, and an object of its arguments");
      }
      return ask({ call: name, arguments: input ?? {} });
    },
    async search(/** @type {unknown} */ query, /** @type {unknown} */ limit) {
      if (typeof query !== "string") throw new TypeError("search takes a text");
      return ask({ search: query, limit });
    },
    console: { log: print, info: print, warn: print, error: print, debug: print },
  });

  return {
    show,
    isWaiting: () => waiting.size > 0,
    /** @param {string} line */
    settle(line) {
      const answer = parse(line);
      const asker = waiting.get(answer.id);
      waiting.delete(answer.id);
      if (answer.error === undefined) asker?.resolve(answer.value);
      else asker?.reject(Object.assign(asker.error, { message: answer.error }));
    },
  };
}
