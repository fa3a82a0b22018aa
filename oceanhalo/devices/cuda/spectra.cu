// The twin of cpu/native/spectra.py, which says what the arguments are.

struct Block { word width, height, depth, turned; };

ROUTINE green(word count, const real* source, real* target, const real* __restrict__ table, const Block b)
{
    ITEM(n);
    const word line = n / b.width, level = line / b.height;
    const word i = n - line * b.width, j = b.width + line - level * b.height, k = b.width + b.height + level;
    const real* factors = table + b.width + b.height + b.depth;
    const real square = (table[k] + table[j]) + table[i];
    const real factor = square > 0 ? (factors[k] * factors[j]) * factors[i] / square : 0;
    const real a = source[2 * n] * factor, c = source[2 * n + 1] * factor;
    target[2 * n] = b.turned ? -c : a;
    target[2 * n + 1] = b.turned ? a : c;
}
