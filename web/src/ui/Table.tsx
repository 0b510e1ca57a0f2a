import type { ReactNode } from "react";

interface Column<T> {
  name: string;
  cell(row: T): ReactNode;
  /** `number` is set to the right. `actions` also has its name hidden. */
  look?: "number" | "actions";
  offPhone?: boolean;
}

const classOf = <T,>({ look, offPhone }: Column<T>) => `${look ?? ""} ${offPhone ? "off-phone" : ""}`;

interface TableProps<T> {
  label: string;
  rows: readonly T[];
  columns: Column<T>[];
  /** Needed where rows hold controls and can come and go. */
  keyOf?(row: T): string;
}

/** For lists of a bounded size. `VirtualList` takes the others. */
export function Table<T>({ label, rows, columns, keyOf }: TableProps<T>) {
  return (
    <div className="card table" tabIndex={0}>
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.name} className={classOf(column)}>
                <span className={column.look === "actions" ? "unseen" : undefined}>{column.name}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={keyOf?.(row) ?? index}>
              {columns.map((column) => (
                <td key={column.name} className={classOf(column)}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
