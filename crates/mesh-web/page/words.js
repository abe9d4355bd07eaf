// Text: showing it, counting in it and searching it.

/** An emoji may hold such characters, and shows that it does. So it is matched first, and left alone. */
const INVISIBLE = /(?<emoji>\p{RGI_Emoji})|[[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]--[ ]]/gv;
const PLAIN = /^[ -~]*$/;

/**
 * Spells out the characters that cannot be seen, or that would hide or reorder their neighbours.
 * @param {string} text
 */
export function printable(text) {
  if (PLAIN.test(text)) return text;
  return text.replace(INVISIBLE, (found, emoji) => {
    if (emoji) return found;
    return found === "\n" ? " ↵ " : `\\u{${found.codePointAt(0)?.toString(16)}}`;
  });
}

/**
 * In its one largest useful unit, as the terminal has it.
 * @param {number} seconds
 */
export function age(seconds) {
  if (seconds < 90) return `${Math.floor(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

/** @param {number | string} time */
export function clock(time) {
  return CLOCK.format(new Date(time));
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {string[]} items
 * @param {number} most
 */
export function someOf(items, most) {
  return items.slice(0, most).join(", ") + (items.length > most ? ` and ${items.length - most} more` : "");
}

/**
 * The parts that are not empty, one after another.
 * @param {(string | false | null)[]} parts
 */
export function joined(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/** @param {string} text */
export function fold(text) {
  return text.toLowerCase().normalize();
}

/** @param {View} view */
export function isSearching(view) {
  return view.words.length > 0 || view.only !== null;
}

/**
 * Whether a row has the owner that was clicked, and each word of the search somewhere in `texts`.
 * @param {View} view
 * @param {(string | null)[]} texts
 * @param {Owner[]} owners
 */
export function matches({ words, only }, texts, owners) {
  if (only && !owners.some((owner) => owner[only.kind] === only.name)) return false;
  if (words.length === 0) return true;
  const all = fold([...texts, ...owners.map((owner) => owner.holder ?? owner.node)].join("\n"));
  return words.every((word) => all.includes(word));
}

/** @param {{session: string | null, node: string | null}} row */
export function address({ session, node }) {
  return `${session}@${node}`;
}

/**
 * @param {{session: string | null, node: string | null}} row
 * @returns {Owner[]}
 */
export function ownerOf(row) {
  return [{ holder: row.session && address(row), node: row.node }];
}

/** @param {number} cost */
export function dollars(cost) {
  return `$${cost.toFixed(cost > 0 && cost < 0.01 ? 4 : 2)}`;
}
