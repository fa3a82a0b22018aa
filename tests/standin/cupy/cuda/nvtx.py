opened, closed = [], []


def RangePush(message, id_color=-1):
    opened.append(message)


def RangePop():
    closed.append(opened.pop())
    del closed[:-1000]
