// A shape is a test for a parsed value, from which TypeScript also takes its type.

import { isObject, ProtocolError } from "./frames.ts";

export type Shape<T> = (value: unknown) => value is T;
export type Of<S> = S extends Shape<infer T> ? T : never;
type Members = Record<string, Shape<unknown>>;
type Filled<M> = { [Name in keyof M]: Of<M[Name]> };

export const text = (value: unknown) => typeof value === "string";
export const flag = (value: unknown) => typeof value === "boolean";
export const count = (value: unknown) => typeof value === "number"; // `parse` saw to the rest.
export const absent = (_: unknown): _ is never => false;

export const where =
  <T>(shape: Shape<T>, holds: (value: T) => boolean) =>
  (value: unknown): value is T =>
    shape(value) && holds(value);

export const oneOf =
  <const T>(...allowed: T[]) =>
  (value: unknown): value is T =>
    allowed.includes(value as T);

export const either =
  <S extends Shape<unknown>[]>(...shapes: S) =>
  (value: unknown): value is Of<S[number]> =>
    shapes.some((shape) => shape(value));

export const list =
  <T>(item: Shape<T>, least = 0, most = Infinity) =>
  (value: unknown): value is T[] =>
    Array.isArray(value) && least <= value.length && value.length <= most && value.every(item);

export const object =
  <R extends Members, O extends Members = {}>(required: R, optional?: O) =>
  (value: unknown): value is Filled<R> & Partial<Filled<O>> =>
    isObject(value) &&
    Object.entries(required).every(([name, shape]) => name in value && shape(value[name])) &&
    Object.entries(optional ?? {}).every(([name, shape]) => !(name in value) || shape(value[name]));

export const distinct = (values: unknown[]) => new Set(values).size === values.length;
export const set = <T>(item: Shape<T>, least = 0, most = Infinity) =>
  where(list(item, least, most), distinct);
export const between = (least: number, most: number) =>
  where(count, (value) => least <= value && value <= most);
export const matching = (pattern: RegExp) => where(text, (value) => pattern.test(value));

export function checked<T>(shape: Shape<T>, value: unknown, what: string): T {
  if (!shape(value)) throw new ProtocolError(`${what} is not valid.`);
  return value;
}
