// Numbers and times as text. What is not known is null, and shows as a dash.

import { written } from "./charts.js";

const format = (options) => {
  const formatter = new Intl.NumberFormat("en", options);
  return (value) => (value === null ? "–" : formatter.format(value));
};
export const count = format({ maximumFractionDigits: 0 });
export const percent = format({ style: "percent", minimumFractionDigits: 1 });
export const level = format({ style: "percent", maximumSignificantDigits: 6 });
export const number = (value, digits = 4) => (value === null ? "–" : written(value, digits));
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Seconds since the epoch, with the day unless it is today. */
export function moment(seconds) {
  const date = new Date(1000 * seconds), today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString("en-GB", today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}
