import { ArrowDown, ArrowUp } from "lucide-react";
import type { ReactNode } from "react";
import type { Order } from "../api/schema";
import { useUrl } from "../url";

export interface Column<Item, Key = never> {
  title: string;
  cell: (item: Item) => ReactNode;
  /** The server's name for sorting by it. */
  sort?: Key;
  isNumber?: boolean;
}

interface Sorting<Key> {
  sort: Key;
  order: Order;
}

interface Props<Item, Key> {
  label: string;
  columns: Column<Item, Key>[];
  /** How the rows are sorted when the URL does not say. Without it, the user cannot sort them. */
  sorting?: Sorting<Key>;
  children: ReactNode;
}

export function Table<Item, Key extends string>({ label, columns, sorting, children }: Props<Item, Key>) {
  return (
    <div className="scroll">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <Header key={column.title} column={column} sorting={sorting} />
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

function Header<Item, Key extends string>({ column, sorting }: { column: Column<Item, Key>; sorting?: Sorting<Key> }) {
  const url = useUrl();
  const { title, sort, isNumber } = column;
  const isSorted = sorting && sort === (url.get("sort") || sorting.sort);
  const isAscending = (url.get("order") || sorting?.order) === "asc";
  const order = (isSorted ? isAscending : isNumber) ? "desc" : "asc";
  return (
    <th
      scope="col"
      className={isNumber ? "number" : undefined}
      aria-sort={isSorted ? (isAscending ? "ascending" : "descending") : undefined}
    >
      {sorting && sort ? (
        <button onClick={() => url.set({ sort, order })}>
          {title}
          {isSorted && (isAscending ? <ArrowUp /> : <ArrowDown />)}
        </button>
      ) : (
        title
      )}
    </th>
  );
}

export function Row<Item>(props: { item: Item; columns: Column<Item, string>[]; className?: string }) {
  return (
    <tr className={props.className}>
      {props.columns.map(({ title, cell, isNumber }) => (
        <td key={title} className={isNumber ? "number" : undefined}>
          {cell(props.item)}
        </td>
      ))}
    </tr>
  );
}
