"""Pure Python with uneven work in several functions. Usage: shares.py ROUNDS"""
import sys


def arithmetic():
    total = 0
    for number in range(21000):
        total += number * number % 7


def strings():
    text = ""
    for number in range(6000):
        text = text[-40:] + str(number)


def tables():
    table = {}
    for number in range(4000):
        table[number % 97] = table.get(number % 89, 0) + 1


def recursion(depth=17):
    return depth if depth < 2 else recursion(depth - 1) + recursion(depth - 2)


for _ in range(int(sys.argv[1])):
    for function in arithmetic, strings, tables, recursion:
        function()
